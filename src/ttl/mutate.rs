//! Starts a mutation or a read, as work that is detached from its caller.
//!
//! A response future may be polled late or never, so it must hold neither a key's lock nor a permit.

use std::{mem, sync::Arc};

use super::{
    engine::{Mutation, Read},
    startup::Parts,
    sweeper::Mode,
};
use crate::{
    events::Trimmer,
    protocol::{BoxStore, Error, Extensions, Key, Kind, Response},
    sync::{Detached, Progress, detach},
};

/// `store` may be ready, and then holds the permit for the first call.
pub(super) fn mutate(
    parts: &Arc<Parts>,
    store: BoxStore,
    mutation: Mutation,
    extensions: Extensions,
) -> Detached<Response> {
    let (parts, progress) = (Arc::clone(parts), Progress::default());
    let mut store = parts.engine.handle(store, extensions, progress.clone());
    detach(progress, async move {
        let (engine, mut made_room) = (&parts.engine, false);
        let answer = loop {
            match engine.run(&mut store, &mutation).await {
                Err(Error::Full) if engine.capabilities.hints.bounded && !made_room => {
                    Box::pin(make_room(&parts)).await.map_err(|_| Error::Full)?;
                    made_room = true;
                }
                answer => break answer,
            }
        };
        if !store.evicted.is_empty() {
            Box::pin(engine.forget_evicted(mem::take(&mut store.evicted))).await;
        }
        answer
    })
}

/// Expired entries, and events that nobody needs, must not take up the room of a write.
async fn make_room(parts: &Parts) -> Result<(), Error> {
    let drop_events = || async {
        match parts.engine.capabilities.kind {
            Kind::Indexed { .. } => Trimmer::drop_unneeded(&parts.engine.log).await,
            Kind::Plain | Kind::Native(_) => Ok(()),
        }
    };
    // The sweep needs room for the events that it makes, and nobody may need those either.
    drop_events().await?;
    parts.sweeper.sweep(Mode::Thorough).await?;
    drop_events().await
}

/// Reads an indexed store without the key's lock if that is enough, and any other store with it.
pub(super) fn read(
    parts: &Arc<Parts>,
    store: BoxStore,
    (key, read): (Key, Read),
    extensions: Extensions,
) -> Detached<Response> {
    if !matches!(parts.engine.capabilities.kind, Kind::Indexed { .. }) {
        return mutate(parts, store, Mutation::Read(key, read), extensions);
    }
    let parts = Arc::clone(parts);
    detach(Progress::default(), async move {
        let mut store = parts.engine.handle(store, extensions.clone(), Progress::committed());
        if let Some(answer) = parts.engine.read_unlocked(&mut store, &key, read).await? {
            return Ok(answer);
        }
        drop(store);
        let store = parts.engine.store();
        mutate(&parts, store, Mutation::Read(key, read), extensions).await
    })
}
