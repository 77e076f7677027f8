//! The short way for a plain `Set` on a key that nobody else is writing.
//!
//! Any other write goes through [`ops`](super::ops).

use std::sync::Arc;

use tower::BoxError;

use super::{TtlService, ledger::Pending, ops, shared::Shared};
use crate::{
    protocol::{
        Error, Extensions, Guard, Key, Lifespan, Op, Outcomes, Request, Response, Staged, Store,
        Value,
    },
    sync::{Detached, Progress, Started, detach},
};

impl<S: Store> TtlService<S> {
    #[inline(always)]
    pub(super) fn write(
        &mut self,
        key: Key,
        value: Value,
        guard: Guard,
        extensions: Extensions,
    ) -> Detached<Response> {
        let (shared, ledger) = (&*self.shared, &self.shared.ledger);
        let hash = ledger.locks.hash(&key);
        let lifespan = shared.plain_lifespan(&guard, &extensions);
        let lock = if lifespan.is_some() { ledger.locks.try_lock(hash) } else { None };
        let (Some(lifespan), Some(lock)) = (lifespan, lock) else {
            return self.run_locked(Request { op: Op::Set { key, value, guard }, extensions });
        };
        let (value, pending) = shared.seal(hash, &key, value, lifespan);
        let set =
            Request { op: Op::Set { key, value, guard }, extensions: extensions.without_expiry() };
        let unanswered = pending.unanswered(ledger);
        let polled = self.eager.run(self.inner.call(set));
        unanswered.dismiss();
        match polled {
            Ok(answer) => {
                let answer = outcomes_of(answer);
                lock.release_after(|records| pending.settle(records, &answer));
                ops::forget_evicted(&self.shared, answer)
            }
            Err(started) => {
                lock.suspend();
                finish_later(Arc::clone(&self.shared), pending, started)
            }
        }
    }
}

/// The key stays locked until the store answers, whether or not the caller waits.
#[inline(never)]
fn finish_later<S: Store>(
    shared: Arc<Shared<S>>,
    pending: Pending,
    started: Started<S::Future>,
) -> Detached<Response> {
    detach(Progress::committed(), async move {
        let lock = shared.ledger.locks.resume(pending.hash);
        let unanswered = pending.unanswered(&shared.ledger);
        let answer = outcomes_of(started.await);
        unanswered.dismiss();
        lock.release_after(|records| pending.settle(records, &answer));
        ops::forget_evicted(&shared, answer).await
    })
}

/// Reads a store's answer to a write. A failure of any target is an error.
#[inline(always)]
pub(super) fn outcomes_of(
    answer: Result<Response, impl Into<BoxError>>,
) -> Result<Outcomes, Error> {
    let outcomes = answer.map_err(Error::of_store)?.into_outcomes()?;
    outcomes.committed()?;
    Ok(outcomes)
}

impl<S: Store> Shared<S> {
    /// The lifespan to write, if the write is a single call that stores a live value.
    #[inline(always)]
    fn plain_lifespan(&self, guard: &Guard, extensions: &Extensions) -> Option<Lifespan> {
        let staged = self.layer.stage(extensions).ok()?;
        if !self.is_blind(guard, staged) || self.capabilities().bounded {
            return None;
        }
        let now = self.layer.time.now();
        Some(staged.lifespan(now, None)).filter(|lifespan| !lifespan.is_over(now))
    }

    /// Whether a `Set` can do without a look at what it replaces.
    #[inline]
    pub(super) fn is_blind(&self, guard: &Guard, staged: Staged) -> bool {
        guard.is_always() && staged.kept.is_none() && self.reporter.active().is_none()
    }
}
