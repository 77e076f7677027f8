//! The short way for a plain `Set` on a key that nobody else is writing.
//!
//! Any other write goes through [`ops`](super::ops).

use std::sync::Arc;

use tower::BoxError;

use super::{TtlService, ops, shared::Shared};
use crate::{
    protocol::{
        Error, Extensions, Guard, Key, Op, Outcomes, Request, Response, Staged, Store, Value,
    },
    sync::{Detached, Progress, detach},
};

impl<S: Store> TtlService<S> {
    #[inline]
    pub(super) fn write(
        &mut self,
        key: Key,
        value: Value,
        guard: Guard,
        extensions: Extensions,
    ) -> Result<Detached<Response>, Error> {
        let shared = &*self.shared;
        let staged = shared.layer.stage(&extensions)?;
        let lifespan = {
            let now = shared.layer.time.now();
            Some(staged.lifespan(now, None)).filter(|lifespan| !lifespan.is_over(now))
        };
        let hash = shared.ledger.locks.hash(&key);
        let blind = shared.is_blind(&guard, staged) && !shared.capabilities().bounded;
        let Some((lifespan, lock)) = lifespan
            .filter(|_| blind)
            .and_then(|lifespan| Some((lifespan, shared.ledger.locks.try_lock(hash)?)))
        else {
            return Ok(self.run_locked(Request { op: Op::Set { key, value, guard }, extensions }));
        };

        let (value, pending) = shared.seal(hash, &key, value, lifespan);
        let set =
            Request { op: Op::Set { key, value, guard }, extensions: extensions.without_expiry() };
        match self.eager.run(self.inner.call(set)) {
            Ok(answer) => {
                let answer = outcomes_of(answer);
                lock.release_after(|records| pending.settle(records, &answer));
                Ok(ops::forget_evicted(&self.shared, answer?))
            }
            Err(started) => {
                // The key stays locked until the store answers, whether or not the caller waits.
                lock.suspend();
                let (shared, progress) = (Arc::clone(&self.shared), Progress::default());
                progress.commit();
                Ok(detach(progress, async move {
                    let lock = shared.ledger.locks.resume(hash);
                    let answer = outcomes_of(started.await);
                    lock.release_after(|records| pending.settle(records, &answer));
                    ops::forget_evicted(&shared, answer?).await
                }))
            }
        }
    }
}

/// Reads a store's answer to a write. A failure of any target is an error.
#[inline]
pub(super) fn outcomes_of(
    answer: Result<Response, impl Into<BoxError>>,
) -> Result<Outcomes, Error> {
    let outcomes = answer.map_err(Error::of_store)?.into_outcomes()?;
    outcomes.committed()?;
    Ok(outcomes)
}

impl<S: Store> Shared<S> {
    /// Whether a `Set` can do without a look at what it replaces.
    #[inline]
    pub(super) fn is_blind(&self, guard: &Guard, staged: Staged) -> bool {
        guard.is_always() && staged.kept.is_none() && self.reporter.active().is_none()
    }
}
