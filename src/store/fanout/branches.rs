//! All the targets of a fanout, and which of them answer each operation.

use std::sync::Arc;

use ahash::HashMap;
use futures_core::future::BoxFuture;
use futures_util::{FutureExt, future::join_all};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OnceCell, Semaphore},
    time::Instant,
};
use tower::service_fn;

use super::{
    branch::{Branch, Committed},
    plan::Follow,
    target::{Locks, Target},
    trust::Trust,
};
use crate::{
    protocol::{
        Error, Expiry, Key, Op, Outcome, Outcomes, Request, Response, SharedClock, Stats,
        TargetOutcome, get_each, send,
    },
    sync::{Progress, detach},
    ttl::{TtlLayer, TtlService},
};

/// How many reported changes may wait for a key's lock or a follower, before the reports wait too.
const MAX_INVALIDATIONS: usize = 4096;

pub(super) struct Branches {
    /// The followers, and then the authority. Never empty.
    pub(super) all: Vec<Branch>,
    pub(super) locks: Arc<Locks>,
    /// The default of the authority's own layer, if it has one.
    pub(super) authority_default: OnceCell<Option<Expiry>>,
    pub(super) trust: Trust,
    /// When a watch of the authority last ended. Locked while one runs.
    pub(super) last_watch: Arc<tokio::sync::Mutex<Option<Instant>>>,
    /// Tells that a watch has had its first answer.
    pub(super) watch_began: Notify,
    pub(super) invalidations: Arc<Semaphore>,
    /// This fanout's writes that are yet to be reported, by key: what the followers then do, and
    /// how many there are.
    pub(super) own_writes: Mutex<HashMap<Key, (Follow, usize)>>,
}

impl Branches {
    pub(super) fn new(
        targets: &[Target],
        repair: bool,
        locks: &Arc<Locks>,
        clock: &SharedClock,
    ) -> Self {
        // It adds no bounds of its own: the expiry comes staged from the layer above.
        let layer = TtlLayer::new(Expiry::Never).shared_clock(clock.clone());
        let branch = |(index, target): (usize, &Target)| Branch {
            name: Arc::clone(&target.name),
            index,
            repair: repair && target.repairable,
            service: TtlService::new(target.store.clone(), layer.clone()),
            stale: Arc::clone(&target.stale),
            short_lived: false.into(),
        };
        Self {
            all: targets.iter().enumerate().map(branch).collect(),
            locks: Arc::clone(locks),
            authority_default: OnceCell::new(),
            trust: Trust::new(),
            last_watch: Arc::default(),
            watch_began: Notify::new(),
            invalidations: Arc::new(Semaphore::new(MAX_INVALIDATIONS)),
            own_writes: Mutex::default(),
        }
    }

    pub(super) fn authority(&self) -> &Branch {
        &self.all[self.all.len() - 1]
    }

    pub(super) fn followers(&self) -> &[Branch] {
        &self.all[..self.all.len() - 1]
    }

    /// Whether the followers may serve. If not, it sees to it that the authority is being watched.
    pub(super) fn trusts_followers(self: &Arc<Self>) -> bool {
        if !self.trust.holds() && !self.followers().is_empty() {
            self.watch_in_background();
        }
        self.trust.holds()
    }

    pub(super) fn serve(
        self: Arc<Self>,
        request: Request,
    ) -> BoxFuture<'static, Result<Response, Error>> {
        self.catch_up_in_background();
        self.trusts_followers();
        match request.op {
            Op::Get { .. } if request.extensions.bypasses_copies() => {
                self.read_authority(request).boxed()
            }
            Op::Get { ref key } | Op::Has { ref key } => {
                self.read(key.clone(), request, None).boxed()
            }
            Op::Ttl { .. } | Op::Load { .. } => self.read_authority(request).boxed(),
            Op::GetMany { .. } if request.extensions.bypasses_copies() => {
                send(self.authority().service.clone(), request).boxed()
            }
            Op::GetMany { keys } => {
                let fanout = service_fn(move |get| Arc::clone(&self).serve(get));
                get_each(fanout, keys, request.extensions).boxed()
            }
            Op::Keys { .. } => self.keys(request).boxed(),
            Op::Upload { key, body } => self.upload(key, body, request.extensions).boxed(),
            Op::Set { .. }
            | Op::Delete { .. }
            | Op::Take { .. }
            | Op::Expire { .. }
            | Op::Copy { .. }
            | Op::Move { .. }
            | Op::Increment { .. }
            | Op::Atomic(_) => {
                let progress = Progress::default();
                detach(progress.clone(), self.write(request, progress)).boxed()
            }
            Op::Clear { ref prefix } => {
                let progress = Progress::default();
                detach(progress.clone(), self.clear(prefix.clone(), request, progress)).boxed()
            }
            Op::Sweep | Op::Close => self.maintain(request).boxed(),
            Op::Stats => self.stats(request).boxed(),
            Op::Ping
            | Op::Tagged { .. }
            | Op::Groups { .. }
            | Op::DeleteGroup(_)
            | Op::Read { .. }
            | Op::Commit(_)
            | Op::Log(_)
            | Op::Due { .. }
            | Op::DeleteDue(_)
            | Op::StartEvents(_)
            | Op::Subscribe(_)
            | Op::Watch { .. }
            | Op::Hello(_) => send(self.authority().service.clone(), request).boxed(),
        }
    }

    /// Sweeps or closes every target. An entry that was reclaimed from several counts once.
    async fn maintain(self: Arc<Self>, request: Request) -> Result<Response, Error> {
        self.catch_up_now().await?;
        let answers = join_all(self.all.iter().map(|branch| branch.forward(&request))).await;
        answers.into_iter().try_fold(Response::Done, |so_far, answer| {
            Ok(match (so_far, answer?) {
                (Response::Swept(a), Response::Swept(b)) => Response::Swept(a.max(b)),
                (_, answer) => answer,
            })
        })
    }

    /// A follower that fails has no figures. Only the authority's failure is an error.
    async fn stats(self: Arc<Self>, request: Request) -> Result<Response, Error> {
        let answers = join_all(self.all.iter().map(|branch| branch.forward(&request))).await;
        let figures = Vec::from_iter(answers.into_iter().map(Response::read_stats));
        let authority = figures[self.authority().index].clone()?;
        let named = self.all.iter().zip(figures);
        let targets = named.map(|(branch, it)| (Arc::clone(&branch.name), it.unwrap_or_default()));
        Ok(Stats { targets: targets.collect(), ..authority }.into())
    }

    /// Names each target's result. Any failure gives [`Error::Partial`].
    pub(super) fn report(&self, results: Vec<Committed>) -> Result<Response, Error> {
        // A follower may have had a copy to delete although the value itself was gone.
        if results.iter().all(Result::is_ok) && matches!(results.last(), Some(Ok(false))) {
            return Ok(Response::written(false));
        }
        let name = |(branch, result): (&Branch, Committed)| TargetOutcome {
            target: Arc::clone(&branch.name),
            outcome: Outcome::from(result),
        };
        let outcomes = Outcomes::several(self.all.iter().zip(results).map(name).collect());
        outcomes.committed()?;
        Ok(Response::Written(outcomes))
    }
}
