//! A read that takes no lock.

use std::sync::Arc;

use super::{
    change::change,
    ready_store::{Polled, ReadyStore},
};
use crate::{
    protocol::{Error, Extensions, Key, Request, Response, Store, Value},
    sync::{Detached, Progress, detach},
    ttl::{
        engine::{Engine, Mutation, Read},
        mutate::mutate,
        startup::Parts,
    },
};

/// Sends `get`, which is a `Get` of `key`, and answers `read` from its result.
#[inline]
pub(in crate::ttl) fn read<S: Store>(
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
#[inline]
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
        Ok(Ok(found)) => match pending.answer(&parts.engine, found) {
            Some(answer) => Detached::done(answer),
            None => {
                change(parts, store, Mutation::Read(pending.key, pending.read), pending.extensions)
            }
        },
        Ok(Err(error)) => store.answer(Err(Error::of_store(error))),
        Err(started) => {
            let parts = Arc::clone(parts);
            // The call may hold a permit that others need, so it cannot wait for its caller.
            detach(Progress::default(), async move {
                let found = started.await.map_err(Error::of_store)?;
                if let Some(answer) = pending.answer(&parts.engine, found) {
                    return answer;
                }
                let read = Mutation::Read(pending.key, pending.read);
                mutate(&parts, parts.engine.store(), read, pending.extensions).await
            })
        }
    }
}

impl PendingRead {
    /// `None` if the read needs the key's lock.
    #[inline]
    fn answer(&self, engine: &Engine, found: Response) -> Option<Result<Response, Error>> {
        match found.into_value() {
            Ok(_) if !engine.index.sequences.none_ran_since(self.mark) => None,
            Ok(found) => engine.answer_from(&self.key, self.read, found),
            Err(error) => Some(Err(error)),
        }
    }
}
