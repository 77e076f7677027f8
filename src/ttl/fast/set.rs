//! A set that needs no look at what it replaces, on a key that nobody else is writing.

use std::sync::Arc;

use super::ready_store::{Polled, ReadyStore};
use crate::{
    protocol::{Guard, Key, Kind, Op, Request, Response, Store},
    sync::{Detached, KeyLock, Progress, detach},
    ttl::{
        engine::{Engine, outcomes_of},
        index::{PendingWrite, Records},
    },
};

/// A write that is ready for the store, and the lock of its key.
pub(in crate::ttl) struct LockedWrite<'a> {
    pub(super) lock: KeyLock<'a, Records>,
    pub(super) write: PendingWrite,
}

/// Locks `key`, if that takes no wait and a write to it is no more than one call to the store.
#[inline]
pub(super) fn try_lock<'a>(engine: &'a Engine, key: &Key) -> Option<KeyLock<'a, Records>> {
    let store = &engine.capabilities;
    let is_simple = matches!(store.kind, Kind::Plain)
        && !store.hints.bounded
        && !engine.must_read_first(key)
        && engine.marks.is_empty();
    is_simple.then(|| engine.index.locks.try_lock(key.hash_code()))?
}

/// Makes `request` ready for the store, if it is such a set. Any other request is left as it is.
#[inline]
pub(in crate::ttl) fn lock_set<'a>(
    engine: &'a Engine,
    request: &mut Request,
) -> Option<LockedWrite<'a>> {
    let Op::Set { key, value, guard: Guard::Always } = &mut request.op else { return None };
    let staged = engine.layer.stage(&request.extensions).ok()?;
    let has_labels = request.extensions.labels().is_some() || request.extensions.keeps_labels();
    if staged.kept.is_some() || has_labels {
        return None;
    }
    let lock = try_lock(engine, key)?;
    let now = engine.layer.clock.now();
    let lifespan = staged.lifespan(now, None);
    if lifespan.is_over(now) {
        return None;
    }
    value.seal(engine.writer(None), lifespan);
    request.extensions.forget_expiry();
    Some(LockedWrite { lock, write: PendingWrite::new(key, Some(value)) })
}

/// Sends the request that [`lock_set`] has made ready.
#[inline]
pub(in crate::ttl) fn set<S: Store>(
    engine: &Arc<Engine>,
    store: &mut ReadyStore<S>,
    write: LockedWrite<'_>,
    request: Request,
) -> Detached<Response> {
    send(engine, store, write, request)
        .unwrap_or_else(|| Detached::done(Ok(Response::written(true))))
}

/// Gives `None` if the store committed the write at once, or else what is left to wait for.
#[inline]
pub(super) fn send<S: Store>(
    engine: &Arc<Engine>,
    store: &mut ReadyStore<S>,
    LockedWrite { lock, write }: LockedWrite<'_>,
    request: Request,
) -> Option<Detached<Response>> {
    let unanswered = write.await_answer(&engine.index);
    let polled = store.call(request);
    unanswered.answered();
    match polled {
        Ok(Ok(Response::Written(outcomes))) if outcomes.is_plainly_committed() => {
            lock.release_after(|records| write.record_answer(records, Ok(&outcomes)));
            None
        }
        polled => {
            lock.suspend();
            Some(finish_write(Arc::clone(engine), store, write, polled))
        }
    }
}

/// The key stays locked until the store answers, whether or not the caller waits.
#[inline(never)]
fn finish_write<S: Store>(
    engine: Arc<Engine>,
    store: &mut ReadyStore<S>,
    write: PendingWrite,
    polled: Polled<S>,
) -> Detached<Response> {
    let polled = polled.map(outcomes_of);
    if matches!(polled, Ok(Err(_))) {
        store.release();
    }
    detach(Progress::committed(), async move {
        let lock = engine.index.locks.resume(write.hash);
        let unanswered = write.await_answer(&engine.index);
        let answer = match polled {
            Ok(answer) => answer,
            Err(started) => outcomes_of(started.await),
        };
        unanswered.answered();
        lock.release_after(|records| write.record_answer(records, answer.as_ref()));
        let mut outcomes = answer?;
        let evicted = outcomes.take_evicted();
        if !evicted.is_empty() {
            Box::pin(engine.forget_evicted(evicted)).await;
        }
        Ok(Response::Written(outcomes))
    })
}
