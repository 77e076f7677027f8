//! The short way for a plain `Set` on a key that nobody else is writing.
//!
//! Any other write goes through [`ops`](super::ops).

use std::sync::Arc;

use tracing::Span;

use super::{
    TtlService, evicted,
    ledger::{Pending, outcomes_of},
    observe::Observer,
    shared::Shared,
};
use crate::{
    protocol::{Guard, Lifespan, Op, Request, Response, Staged, Store},
    sync::{Detached, Progress, Started, detach},
};

impl<S: Store> TtlService<S> {
    #[inline(always)]
    pub(super) fn write(&mut self, mut request: Request) -> Detached<Response> {
        let (shared, ledger) = (&*self.shared, &self.shared.ledger);
        let (Some(lifespan), Op::Set { key, value, .. }) =
            (shared.plain_lifespan(&request), &mut request.op)
        else {
            return self.serve(request);
        };
        let hash = ledger.locks.hash(key);
        let Some(lock) = ledger.locks.try_lock(hash) else { return self.serve(request) };
        let pending = shared.seal(hash, key, value, lifespan);
        request.extensions.forget_expiry();
        let observer = Observer::of(&mut request);

        let unanswered = pending.unanswered(ledger);
        let polled = self.eager.run(self.inner.call(request));
        unanswered.dismiss();
        let work = match polled {
            Ok(Ok(Response::Written(outcomes))) if outcomes.is_plainly_committed() => {
                lock.release_after(|records| pending.commit(records));
                return Detached::done(Ok(Response::written(true)));
            }
            Ok(answer) => {
                let answer = outcomes_of(answer);
                lock.release_after(|records| pending.settle(records, &answer));
                match answer {
                    Ok(outcomes) => evicted::answer_write(&self.shared, outcomes),
                    Err(error) => self.answer(Err(error)),
                }
            }
            Err(started) => {
                lock.suspend();
                finish_later(Arc::clone(&self.shared), pending, started)
            }
        };
        observer.watch(work, Span::none())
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
        evicted::answer_write(&shared, answer?).await
    })
}

impl<S: Store> Shared<S> {
    /// The lifespan to write, if the request is a `Set` that stores a live value in a single call.
    #[inline(always)]
    fn plain_lifespan(&self, request: &Request) -> Option<Lifespan> {
        let Op::Set { guard, .. } = &request.op else { return None };
        let staged = self.layer.stage(&request.extensions).ok()?;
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
