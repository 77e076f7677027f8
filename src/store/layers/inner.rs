//! The store below a layer, and which kind it is.

use std::{
    mem,
    sync::Arc,
    task::{Context, Poll},
};

use parking_lot::RwLock;
use tower::ServiceExt;

use crate::protocol::{Capabilities, Error, Hello, Kind, Request, Response, Store, handshake};

#[derive(Clone, Debug)]
pub(super) struct Inner<S> {
    pub(super) store: S,
    kind: Arc<RwLock<Option<Kind>>>,
}

impl<S> Inner<S> {
    pub(super) fn new(store: S) -> Self {
        Self { store, kind: Arc::default() }
    }
}

impl<S: Store> Inner<S> {
    pub(super) fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.store.poll_ready(cx).map_err(Error::of_store)
    }

    /// Takes the clone that was readied, and leaves one that holds no permit.
    pub(super) fn take(&mut self) -> Self {
        let unready = self.clone();
        mem::replace(self, unready)
    }

    pub(super) async fn call(&mut self, request: impl Into<Request>) -> Result<Response, Error> {
        let store = self.store.ready().await.map_err(Error::of_store)?;
        store.call(request.into()).await.map_err(Error::of_store)
    }

    /// Passes a handshake on. What the store tells a layer wins over what it tells a bare client.
    pub(super) async fn handshake(&mut self, hello: Hello) -> Result<Capabilities, Error> {
        let is_from_layer = hello.clock.is_some();
        let capabilities = handshake(self.take().store, hello).await?;
        let mut kind = self.kind.write();
        if is_from_layer || kind.is_none() {
            *kind = Some(capabilities.kind);
        }
        Ok(capabilities)
    }

    /// Asks the store, unless a handshake has come through already.
    pub(super) async fn kind(&mut self) -> Result<Kind, Error> {
        let known = *self.kind.read();
        match known {
            Some(kind) => Ok(kind),
            None => Ok(self.handshake(Hello::default()).await?.kind),
        }
    }
}

/// Whether the values in `answer` may hold their attributes inside their bytes.
pub(super) fn may_hold_envelopes(kind: Kind, answer: &Response) -> bool {
    match kind {
        Kind::Plain => true,
        Kind::Indexed { .. } => matches!(answer, Response::Value(_) | Response::Values(_)),
        Kind::Native(_) => false,
    }
}
