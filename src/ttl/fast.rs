//! The short ways: a read of a live value, and a plain set on a key that nobody else is writing.
//!
//! Each makes one store call, and polls it inside `call`, so a store that answers at once costs no
//! allocation and no task. They decide nothing that the engine would decide otherwise, and hand every
//! other case to it.

use std::{mem, sync::Arc};

use tower_service::Service;

use super::{
    engine::{Engine, Mutation, Read, outcomes_of},
    index::{PendingWrite, Record, Records},
    mutate::mutate,
    startup::Parts,
};
use crate::{
    protocol::{
        BoxStore, Error, Extensions, Guard, Key, Kind, Op, Request, Response, Store, Value,
    },
    sync::{Detached, Eager, KeyLock, Progress, Started, detach},
};

/// The clone of the store that `poll_ready` readies.
pub(super) struct ReadyStore<S: Service<Request>> {
    pub(super) store: S,
    eager: Eager<S::Future>,
}

/// The store's answer if it came at once, or else its future.
type Polled<S> = Result<
    Result<Response, <S as Service<Request>>::Error>,
    Started<<S as Service<Request>>::Future>,
>;

impl<S: Store> ReadyStore<S> {
    pub(super) fn new(store: S) -> Self {
        Self { store, eager: Eager::new() }
    }

    /// Takes the clone that was readied, and leaves one that holds no permit.
    pub(super) fn take(&mut self) -> BoxStore {
        let unready = self.store.clone();
        BoxStore::new(mem::replace(&mut self.store, unready))
    }

    /// Gives back any permit, or any place in the queue for one.
    pub(super) fn release(&mut self) {
        self.store = self.store.clone();
    }

    /// Answers at once, with no call to the store.
    #[cold]
    pub(super) fn answer(&mut self, result: Result<Response, Error>) -> Detached<Response> {
        self.release();
        Detached::done(result)
    }

    #[inline(always)]
    fn call(&mut self, request: Request) -> Polled<S> {
        self.eager.run(self.store.call(request))
    }
}

/// Sends `get`, which is a `Get` of `key`, and answers `read` from its result.
#[inline(always)]
pub(super) fn read<S: Store>(
    parts: &Arc<Parts>,
    store: &mut ReadyStore<S>,
    key: Key,
    read: Read,
    get: Request,
) -> Detached<Response> {
    let (engine, extensions) = (&*parts.engine, get.extensions.clone());
    let mark = engine.index.sequences.mark();
    match store.call(get) {
        Ok(Ok(Response::Value(mut stored)))
            if matches!(read, Read::Get) && is_plainly_live(engine, &key, &stored, mark) =>
        {
            stored.unstamp();
            Detached::done(Ok(Response::Value(stored)))
        }
        polled => finish_read(parts, store, PendingRead { key, read, extensions, mark }, polled),
    }
}

/// The usual case: this service wrote the value, with a fixed deadline that is still ahead.
#[inline(always)]
fn is_plainly_live(engine: &Engine, key: &Key, stored: &Value, mark: u64) -> bool {
    let Some(lifespan) = stored.stamped_by(engine.index.writer) else { return false };
    !engine.is_expired(key, lifespan, engine.layer.clock.now_against(lifespan.deadline()))
        && engine.index.sequences.none_ran_since(mark)
}

struct PendingRead {
    key: Key,
    read: Read,
    extensions: Extensions,
    /// From the index's sequences, before the store was called.
    mark: u64,
}

#[inline(never)]
fn finish_read<S: Store>(
    parts: &Arc<Parts>,
    store: &mut ReadyStore<S>,
    pending: PendingRead,
    polled: Polled<S>,
) -> Detached<Response> {
    match polled {
        Ok(Ok(found)) => pending.finish(parts, found),
        Ok(Err(error)) => store.answer(Err(Error::of_store(error))),
        Err(started) => {
            let parts = Arc::clone(parts);
            // The call may hold a permit that others need, so it cannot wait for its caller.
            detach(Progress::default(), async move {
                let found = started.await.map_err(Error::of_store)?;
                pending.finish(&parts, found).await
            })
        }
    }
}

impl PendingRead {
    fn finish(self, parts: &Arc<Parts>, found: Response) -> Detached<Response> {
        let (Self { key, read, extensions, mark }, engine) = (self, &parts.engine);
        let answer = match found.into_value() {
            Ok(_) if !engine.index.sequences.none_ran_since(mark) => None,
            Ok(found) => engine.answer_from(&key, read, found),
            Err(error) => Some(Err(error)),
        };
        match answer {
            Some(answer) => Detached::done(answer),
            None => mutate(parts, engine.store(), Mutation::Read(key, read), extensions),
        }
    }
}

/// A plain set whose key is locked, and whose value has its deadline.
pub(super) struct LockedSet<'a> {
    lock: KeyLock<'a, Records>,
    write: PendingWrite,
}

/// Makes `request` ready for the store, if it is a set that needs no look at what it replaces. Any
/// other request is left as it is.
#[inline(always)]
pub(super) fn lock_set<'a>(engine: &'a Engine, request: &mut Request) -> Option<LockedSet<'a>> {
    let Op::Set { key, value, guard: Guard::Always } = &mut request.op else { return None };
    let staged = engine.layer.stage(&request.extensions).ok()?;
    let store = &engine.capabilities;
    let has_labels = request.extensions.labels().is_some() || request.extensions.keeps_labels();
    if !matches!(store.kind, Kind::Plain)
        || store.hints.bounded
        || staged.kept.is_some()
        || has_labels
    {
        return None;
    }
    let now = engine.layer.clock.now();
    let lifespan = staged.lifespan(now, None);
    if lifespan.is_over(now) || engine.must_read_first(key) || !engine.marks.is_empty() {
        return None;
    }
    if !engine.throttle.admits() {
        return None;
    }
    let hash = engine.index.locks.hash(key);
    let lock = engine.index.locks.try_lock(hash)?;
    let record = Some(Record { lifespan, stream: value.stream_id() });
    value.seal(engine.index.writer, lifespan);
    request.extensions.forget_expiry();
    Some(LockedSet { lock, write: PendingWrite { hash, key: key.clone(), record } })
}

/// Sends the request that [`lock_set`] has made ready.
#[inline(always)]
pub(super) fn set<S: Store>(
    engine: &Arc<Engine>,
    store: &mut ReadyStore<S>,
    LockedSet { lock, write }: LockedSet<'_>,
    request: Request,
) -> Detached<Response> {
    let unanswered = write.await_answer(&engine.index);
    let polled = store.call(request);
    unanswered.answered();
    match polled {
        Ok(Ok(Response::Written(outcomes))) if outcomes.is_plainly_committed() => {
            lock.release_after(|records| write.record_commit(records));
            Detached::done(Ok(Response::written(true)))
        }
        polled => {
            lock.suspend();
            finish_set(Arc::clone(engine), store, write, polled)
        }
    }
}

/// The key stays locked until the store answers, whether or not the caller waits.
#[inline(never)]
fn finish_set<S: Store>(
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
