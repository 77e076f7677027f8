//! A mutation of one key on a store in memory: a `Get` and a guarded write, under the key's lock.

use std::sync::Arc;

use super::{
    ready_store::ReadyStore,
    set::{LockedWrite, send, try_lock},
};
use crate::{
    protocol::{Extensions, Op, Request, Response, Store},
    sync::{Detached, Progress, detach},
    ttl::{
        engine::{Decision, Engine, Mutation},
        index::PendingWrite,
        mutate::mutate,
        startup::Parts,
    },
};

/// Runs any mutation, by the short way if there is one.
pub(in crate::ttl) fn change<S: Store>(
    parts: &Arc<Parts>,
    store: &mut ReadyStore<S>,
    mutation: Mutation,
    extensions: Extensions,
) -> Detached<Response> {
    let engine = &parts.engine;
    if engine.capabilities.hints.in_memory
        && let [key] = mutation.keys()
        && let Some(lock) = try_lock(engine, key)
        && let Some(Decision { answer, write }) = decide(engine, store, &mutation, &extensions)
    {
        let Some(op) = write else { return Detached::done(answer) };
        if store.is_ready() {
            let value = if let Op::Set { value, .. } = &op { Some(value) } else { None };
            let write = LockedWrite { lock, write: PendingWrite::new(key, value) };
            let request = Request { op, extensions: extensions.clone().without_expiry() };
            let Some(written) = send(engine, store, write, request) else {
                return Detached::done(answer);
            };
            let parts = Arc::clone(parts);
            return detach(Progress::default(), async move {
                match written.await.and_then(Response::into_committed) {
                    Ok(true) => answer,
                    // The engine starts over after a lost race, and knows that a read outlives its renewal.
                    Err(error) if !matches!(mutation, Mutation::Read(..)) => Err(error),
                    _ => mutate(&parts, parts.engine.store(), mutation, extensions).await,
                }
            });
        }
    }
    mutate(parts, store.take(), mutation, extensions)
}

/// Reads the mutation's one key, and gives `None` unless the store answers at once.
#[inline]
fn decide<S: Store>(
    engine: &Engine,
    store: &mut ReadyStore<S>,
    mutation: &Mutation,
    extensions: &Extensions,
) -> Option<Decision> {
    let key = mutation.keys().first().filter(|_| store.is_ready())?;
    let op = Op::Get { key: key.clone() };
    match store.call(Request { op, extensions: extensions.clone().without_expiry() }) {
        Ok(Ok(found)) => engine.decide(key, mutation, found.into_value().ok()?),
        Ok(Err(_)) | Err(_) => {
            store.release();
            None
        }
    }
}
