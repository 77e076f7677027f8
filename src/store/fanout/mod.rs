mod branch;
mod branches;
mod catch_up;
mod front;
mod parts;
mod plan;
mod read;
mod stale;
mod target;
mod trust;
mod upload;
mod watch;
mod write;

use std::{
    fmt,
    sync::{Arc, OnceLock},
    task::{Context, Poll},
};

use futures_core::future::BoxFuture;
use futures_util::{
    FutureExt,
    future::{Either, try_join_all},
};
use tower_service::Service;

use self::{
    branches::Branches,
    front::{Answer, Front},
    target::{Locks, Target},
};
use crate::protocol::{
    BoxStore, Capabilities, Error, Hello, Key, Kind, Op, Request, Response, SharedClock, Store,
    StoreContext, handshake,
};

/// Several stores as one: tiers, or copies.
///
/// The last target is the authority, and the earlier ones are followers, which hold copies. Reads try
/// the targets in order. A plain set or delete goes to every target at once, and gives
/// [`Error::Partial`] if one fails. The authority decides every other write, and its answer stands
/// even if a follower fails.
///
/// A follower never serves a value that the authority did not take, nor a key of which it missed a
/// write. One that misses writes of over 1,024 keys is emptied.
///
/// If the authority [reports changes](crate::protocol::Changes), as Redis does, the followers drop
/// what anyone else changes. They serve only while it was heard from within a second, and are emptied
/// at the start and after a gap, so keep nothing but copies there. In front of a shared store that
/// cannot report, a follower with no `max_ttl` of its own keeps a copy for a second at most.
///
/// A [`TtlLayer`](crate::TtlLayer) can wrap the whole fanout, single targets, or both.
///
/// ```
/// use std::time::Duration;
/// use tower::Layer;
/// use tower_ttl::{Kv, TtlLayer, store::{Fanout, Memory, WhenFull}};
///
/// # let redis = Memory::new();
/// let memory = Memory::bounded(64 << 20, WhenFull::Evict);
/// let tiers = Fanout::new().target("memory", memory).target("redis", redis).repair();
/// let kv = Kv::new(TtlLayer::new(Duration::from_secs(3600)).layer(tiers));
/// ```
///
/// It is always ready, and waits for each target's readiness inside the response future.
#[derive(Default)]
pub struct Fanout {
    targets: Arc<Vec<Target>>,
    repair: bool,
    locks: Arc<Locks>,
    /// The branches for requests that came through no layer.
    unlayered: Arc<OnceLock<Arc<Branches>>>,
    front: Option<Box<Front>>,
}

impl Clone for Fanout {
    fn clone(&self) -> Self {
        Self {
            targets: Arc::clone(&self.targets),
            repair: self.repair,
            locks: Arc::clone(&self.locks),
            unlayered: Arc::clone(&self.unlayered),
            front: None,
        }
    }
}

impl Fanout {
    /// A fanout with no targets yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a target after the others. Its name appears in outcomes and errors.
    #[must_use]
    pub fn target(self, name: impl AsRef<str>, store: impl Store) -> Self {
        self.add(name.as_ref(), BoxStore::new(store), true)
    }

    /// As [`target`](Self::target), for one that [`repair`](Self::repair) must leave alone.
    #[must_use]
    pub fn target_without_repair(self, name: impl AsRef<str>, store: impl Store) -> Self {
        self.add(name.as_ref(), BoxStore::new(store), false)
    }

    /// Lets a read write its hit back to the earlier targets that lacked it, with its original
    /// deadline. A repair that fails does not fail the read.
    #[must_use]
    pub fn repair(self) -> Self {
        Self { repair: true, unlayered: Arc::default(), ..self }
    }

    fn add(mut self, name: &str, store: BoxStore, repairable: bool) -> Self {
        let target = Target { name: name.into(), store, repairable, stale: Arc::default() };
        Arc::make_mut(&mut self.targets).push(target);
        Self { unlayered: Arc::default(), ..self }
    }

    fn branches(&self, clock: SharedClock) -> Arc<Branches> {
        Arc::new(Branches::new(&self.targets, self.repair, &self.locks, &clock))
    }

    fn branches_for(&self, request: &Request) -> Arc<Branches> {
        let bound = request.extensions.context().cloned().and_then(StoreContext::downcast);
        bound.unwrap_or_else(|| {
            Arc::clone(self.unlayered.get_or_init(|| self.branches(SharedClock::default())))
        })
    }

    /// Reads through this clone's handle on the first target, if that is of the request's layer.
    #[inline]
    fn get(&mut self, key: Key, request: Request) -> Answer {
        let context = request.extensions.context();
        let kept =
            self.front.take().filter(|front| context.is_some_and(|it| it.is(&front.branches)));
        let front = kept.unwrap_or_else(|| Front::new(self.branches_for(&request)));
        front.branches.catch_up_in_background();
        let answer;
        (answer, self.front) = front.get(key, request);
        answer
    }

    /// A layer gets branches of its own, on its own clock, which last as long as its service. With no
    /// layer above, a TTL is accepted only if every target enforces it.
    fn answer_hello(&self, hello: &Hello) -> BoxFuture<'static, Result<Response, Error>> {
        let mut ours = Capabilities::complete();
        if let Some(clock) = &hello.clock {
            let branches = self.branches(clock.clone());
            ours.clock = Some(clock.clone());
            return async move {
                branches.start_watching().await;
                ours.context = Some(StoreContext::new(branches));
                Ok(ours.into())
            }
            .boxed();
        }
        let ask = |target: &Target| handshake(target.store.clone(), Hello::default());
        let targets = try_join_all(self.targets.iter().map(ask));
        async move {
            if !targets.await?.iter().all(Capabilities::enforces_expiry) {
                ours.kind = Kind::Plain;
            }
            Ok(ours.into())
        }
        .boxed()
    }
}

impl Service<Request> for Fanout {
    type Response = Response;
    type Error = Error;
    type Future = Answer;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        Either::Right(match &request.op {
            _ if self.targets.is_empty() => {
                async { Err(Error::unsupported("a fanout with no targets")) }.boxed()
            }
            Op::Get { key } if self.targets.len() > 1 && !request.extensions.bypasses_copies() => {
                return self.get(key.clone(), request);
            }
            Op::Hello(hello) => self.answer_hello(hello),
            _ => self.branches_for(&request).serve(request),
        })
    }
}

impl fmt::Debug for Fanout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.targets.iter().map(|target| &*target.name).collect();
        f.debug_struct("Fanout").field("targets", &names).finish_non_exhaustive()
    }
}
