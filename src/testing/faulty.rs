use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use tower_service::Service;

use crate::protocol::{Error, Op, Request, Response, Store, send};

/// A store that fails or holds the calls that you choose. Its clones share their faults.
///
/// ```
/// use tower_ttl::{Kv, protocol::Op, store::Memory, testing::Faulty};
///
/// # #[tokio::main] async fn main() {
/// let store = Faulty::new(Memory::new());
/// let kv = Kv::new(store.clone());
/// let outage = store.fail(|op| matches!(op, Op::Get { .. }));
/// assert!(kv.get("a").await.is_err());
/// drop(outage);
/// assert!(kv.get("a").await.is_ok());
/// # }
/// ```
#[derive(Clone)]
pub struct Faulty<S> {
    inner: S,
    rules: Arc<Mutex<Vec<Rule>>>,
}

struct Rule {
    effect: Effect,
    chooses: Box<dyn FnMut(&Op) -> bool + Send>,
    /// Counts the calls that were hit. It closes when the `Fault` is dropped.
    hits: watch::Sender<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Count,
    Fail,
    LoseReply,
    Hold,
    HoldReply,
}

/// A fault of a [`Faulty`] store. Dropping it ends the fault and lets held calls go on.
#[derive(Debug)]
#[must_use = "the fault ends when this is dropped"]
pub struct Fault(watch::Receiver<usize>);

impl Fault {
    /// How many calls it has hit.
    pub fn hits(&self) -> usize {
        *self.0.borrow()
    }

    /// Waits until it has hit a call.
    pub async fn reached(&self) {
        let _ = self.0.clone().wait_for(|&hits| hits > 0).await;
    }
}

impl<S> Faulty<S> {
    /// Wraps `inner`, with no faults yet.
    pub fn new(inner: S) -> Self {
        Self { inner, rules: Arc::default() }
    }

    /// The store behind the faults.
    pub fn get_ref(&self) -> &S {
        &self.inner
    }

    /// Fails the chosen calls before they reach the store.
    pub fn fail(&self, chooses: impl FnMut(&Op) -> bool + Send + 'static) -> Fault {
        self.add(Effect::Fail, Box::new(chooses))
    }

    /// Lets the chosen calls take effect, and then fails them.
    pub fn lose_reply(&self, chooses: impl FnMut(&Op) -> bool + Send + 'static) -> Fault {
        self.add(Effect::LoseReply, Box::new(chooses))
    }

    /// Holds the chosen calls before they reach the store.
    pub fn hold(&self, chooses: impl FnMut(&Op) -> bool + Send + 'static) -> Fault {
        self.add(Effect::Hold, Box::new(chooses))
    }

    /// Lets the chosen calls take effect, and then holds their answers.
    pub fn hold_reply(&self, chooses: impl FnMut(&Op) -> bool + Send + 'static) -> Fault {
        self.add(Effect::HoldReply, Box::new(chooses))
    }

    /// Only counts the chosen calls.
    pub fn count(&self, chooses: impl FnMut(&Op) -> bool + Send + 'static) -> Fault {
        self.add(Effect::Count, Box::new(chooses))
    }

    fn add(&self, effect: Effect, chooses: Box<dyn FnMut(&Op) -> bool + Send>) -> Fault {
        let (hits, fault) = watch::channel(0);
        self.rules.lock().push(Rule { effect, chooses, hits });
        Fault(fault)
    }
}

impl<S: Store> Service<Request> for Faulty<S> {
    type Response = Response;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Response, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let mut rules = self.rules.lock();
        rules.retain(|rule| !rule.hits.is_closed());
        let chosen =
            |rule: &mut Rule| (rule.chooses)(&request.op).then(|| (rule.effect, rule.hits.clone()));
        let faults: Vec<_> = rules.iter_mut().filter_map(chosen).collect();
        let inner = self.inner.clone();
        async move {
            strike(&faults, &[Effect::Count, Effect::Hold, Effect::Fail]).await?;
            let mut answer = send(inner, request).await;
            if let Ok(Response::Capabilities(capabilities)) = &mut answer {
                // With these hints, a layer makes calls of its own that would use up a fault.
                (capabilities.hints.in_memory, capabilities.hints.due_index) = (false, false);
            }
            strike(&faults, &[Effect::HoldReply, Effect::LoseReply]).await?;
            answer
        }
        .boxed()
    }
}

async fn strike(
    faults: &[(Effect, watch::Sender<usize>)],
    effects: &[Effect],
) -> Result<(), Error> {
    for (effect, hits) in faults.iter().filter(|(effect, _)| effects.contains(effect)) {
        hits.send_modify(|hits| *hits += 1);
        match effect {
            Effect::Count => {}
            Effect::Hold | Effect::HoldReply => hits.closed().await,
            Effect::Fail | Effect::LoseReply => return Err(Error::store("an injected fault")),
        }
    }
    Ok(())
}

impl<S: fmt::Debug> fmt::Debug for Faulty<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Faulty").field("inner", &self.inner).finish_non_exhaustive()
    }
}
