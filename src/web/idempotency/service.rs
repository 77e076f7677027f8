use std::{
    mem,
    sync::Arc,
    task::{Context, Poll},
};

use axum::body::Body;
use bytes::Bytes;
use futures_util::TryFutureExt;
use http::{Request, Response, StatusCode, request::Parts};
use tower::BoxError;
use tower_service::Service;

use super::{exchange, future::ResponseFuture, header, settings::Settings};
use crate::web::{digest::Digest, problem::Problem};

/// The service of an [`IdempotencyLayer`](super::IdempotencyLayer). It is ready when its inner
/// service is.
#[derive(Clone, Debug)]
pub struct Idempotency<S> {
    inner: S,
    settings: Arc<Settings>,
}

impl<S> Idempotency<S> {
    pub(super) fn new(inner: S, settings: Arc<Settings>) -> Self {
        Self { inner, settings }
    }

    /// The inner service.
    pub fn get_ref(&self) -> &S {
        &self.inner
    }

    /// The inner service.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.inner
    }

    /// Gives the inner service back.
    pub fn into_inner(self) -> S {
        self.inner
    }

    /// The caller and the key together, or `None` if the request passes unguarded.
    fn scoped_key(&self, request: &Parts) -> Result<Option<Digest>, Problem> {
        let Settings { name_caller, require_key, retention, lease, .. } = &*self.settings;
        let bad_request = |detail| Problem::new(StatusCode::BAD_REQUEST, detail);
        if request.method.is_safe() {
            return Ok(None);
        }
        let key = match header::key(&request.headers).map_err(bad_request)? {
            Some(key) => key,
            None if *require_key => return Err(bad_request("the Idempotency-Key is missing")),
            None => return Ok(None),
        };
        if retention.is_zero() || lease.is_zero() {
            return Err(Problem::misconfigured(
                "the idempotency layer's retention or lease is zero",
            ));
        }
        let caller = name_caller.of(request).ok_or_else(Problem::unknown_caller)?;
        Ok(Some(Digest::of(&[caller.as_bytes(), key.as_bytes()])))
    }
}

impl<S, ReqBody, ResBody> Service<Request<ReqBody>> for Idempotency<S>
where
    S: Service<Request<Body>, Response = Response<ResBody>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Send + 'static,
    ReqBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    ResBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, S::Error>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<ReqBody>) -> Self::Future {
        let (head, body) = request.into_parts();
        let scoped_key = self.scoped_key(&head).transpose();
        let request = Request::from_parts(head, Body::new(body));
        let Some(scoped_key) = scoped_key else {
            return ResponseFuture::passed(self.inner.call(request));
        };
        // The future takes the service that is ready, so a replay frees what that had reserved.
        let unready = self.inner.clone();
        let mut ready = mem::replace(&mut self.inner, unready);
        let handler = move |request| ready.call(request).map_ok(|response| response.map(Body::new));
        let settings = Arc::clone(&self.settings);
        let answer =
            async move { exchange::respond(settings, scoped_key?, request, handler).await };
        ResponseFuture::guarded(answer.unwrap_or_else(|problem| Ok(problem.into_response())))
    }
}
