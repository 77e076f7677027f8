//! One operation's handle on the store.

use tower::{BoxError, ServiceExt};
use tower_service::Service;

use crate::{
    protocol::{BoxStore, Error, Evicted, Extensions, Op, Outcomes, Request, Response},
    sync::Progress,
};

pub(in crate::ttl) struct StoreHandle {
    store: BoxStore,
    /// The caller's extensions, which go with each call.
    pub(super) extensions: Extensions,
    progress: Progress,
    /// What the store has evicted for this operation's writes.
    pub(in crate::ttl) evicted: Vec<Evicted>,
}

impl StoreHandle {
    pub(super) fn new(store: BoxStore, extensions: Extensions, progress: Progress) -> Self {
        Self { store, extensions, progress, evicted: Vec::new() }
    }

    /// Gives back any permit. The holder of a key's lock may need it, so do this before waiting.
    pub(in crate::ttl) fn release_readiness(&mut self) {
        self.store = self.store.clone();
    }

    pub(super) async fn ready(&mut self) -> Result<(), Error> {
        self.store.ready().await.map(drop).map_err(Error::of_store)
    }

    pub(in crate::ttl) async fn call(&mut self, op: Op) -> Result<Response, Error> {
        self.ready().await?;
        self.call_ready(op).await
    }

    /// Sends a request that a store need not know, and gives `None` if it does not.
    pub(in crate::ttl) async fn call_optional(
        &mut self,
        op: Op,
    ) -> Result<Option<Response>, Error> {
        match self.call(op).await {
            Ok(Response::Unsupported) | Err(Error::Unsupported { .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Sends a write, after [`ready`](Self::ready). From here on the operation runs to its end, even
    /// if its caller goes away.
    pub(super) async fn write(&mut self, op: Op) -> Result<Outcomes, Error> {
        self.progress.commit();
        let mut outcomes = outcomes_of(self.call_ready(op).await)?;
        self.evicted.append(&mut outcomes.take_evicted());
        Ok(outcomes)
    }

    async fn call_ready(&mut self, op: Op) -> Result<Response, Error> {
        let request = Request { op, extensions: self.extensions.clone() };
        let answer = self.store.call(request).await.map_err(Error::of_store);
        if answer.is_err() {
            // A `LoadShed` that refused the call leaves this handle in the queue for a permit.
            self.release_readiness();
        }
        answer
    }
}

/// Reads a store's answer to a write. A failure of any target is an error.
pub(in crate::ttl) fn outcomes_of(
    answer: Result<Response, impl Into<BoxError>>,
) -> Result<Outcomes, Error> {
    let outcomes = answer.map_err(Error::of_store)?.into_outcomes()?;
    outcomes.committed()?;
    Ok(outcomes)
}
