use std::task::{Context, Poll};

use futures_core::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tower::{BoxError, ServiceExt, util::BoxCloneService};
use tower_service::Service;

use super::{Capabilities, Error, Extensions, Hello, Key, Op, Request, Response};

/// Any service of these requests. There is nothing to implement: this only names the bounds.
///
/// Put a service that is not `Clone` in a `Buffer`.
pub trait Store:
    Service<Request, Response = Response, Error: Into<BoxError>, Future: Send + 'static>
    + Clone
    + Send
    + 'static
{
}

impl<S> Store for S where
    S: Service<Request, Response = Response, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + 'static
{
}

/// Readies `store` and calls it once.
///
/// # Errors
///
/// The store's, as an [`Error`].
pub async fn send<S: Store>(store: S, request: impl Into<Request>) -> Result<Response, Error> {
    store.oneshot(request.into()).await.map_err(Error::of_store)
}

/// Asks `store` what it can do. A store that does not answer the question is plain.
///
/// # Errors
///
/// The store's.
pub async fn handshake<S: Store>(store: S, hello: Hello) -> Result<Capabilities, Error> {
    Response::read_capabilities(send(store, Op::Hello(hello)).await)
}

/// Answers an [`Op::GetMany`] by sending `store` a `Get` for each key, many at a time.
///
/// # Errors
///
/// The first that a `Get` gives.
pub async fn get_each<S: Store>(
    store: S,
    keys: Vec<Key>,
    extensions: Extensions,
) -> Result<Response, Error> {
    const IN_FLIGHT: usize = 128;
    let gets = stream::iter(keys).map(move |key| {
        let get =
            send(store.clone(), Request { op: Op::Get { key }, extensions: extensions.clone() });
        async { get.await?.into_value() }
    });
    gets.buffered(IN_FLIGHT).try_collect().await.map(Response::Values)
}

impl Error {
    /// The error of a store or of a layer around one. An [`Error`] inside the box is unwrapped.
    #[cold]
    pub fn of_store(error: impl Into<BoxError>) -> Self {
        error.into().into()
    }
}

/// A store of any type, which is `Sync` even if that type is not.
#[derive(Debug)]
pub struct BoxStore(Mutex<BoxCloneService<Request, Response, Error>>);

impl BoxStore {
    /// Hides the type of `store`.
    pub fn new(store: impl Store) -> Self {
        Self(Mutex::new(BoxCloneService::new(store.map_err(Error::of_store))))
    }
}

impl Clone for BoxStore {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }
}

impl Service<Request> for BoxStore {
    type Response = Response;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Response, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.0.get_mut().poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        self.0.get_mut().call(request)
    }
}
