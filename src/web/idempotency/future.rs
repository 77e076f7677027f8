use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use axum::body::Body;
use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use http::Response;
use pin_project_lite::pin_project;
use tower::BoxError;

use super::exchange::Answer;

pin_project! {
    /// The future of [`Idempotency`](super::Idempotency). Once it has read the body of a request with
    /// a key, dropping it no longer stops the handler.
    pub struct ResponseFuture<F, E> {
        #[pin]
        kind: Kind<F, E>,
    }
}

pin_project! {
    #[project = Projection]
    enum Kind<F, E> {
        Passed { #[pin] response: F },
        Guarded { answer: BoxFuture<'static, Answer<E>> },
    }
}

impl<F, E> ResponseFuture<F, E> {
    pub(super) fn passed(response: F) -> Self {
        Self { kind: Kind::Passed { response } }
    }

    pub(super) fn guarded(answer: impl Future<Output = Answer<E>> + Send + 'static) -> Self {
        Self { kind: Kind::Guarded { answer: answer.boxed() } }
    }
}

impl<F, E, B> Future for ResponseFuture<F, E>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Output = Result<Response<Body>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().kind.project() {
            Projection::Passed { response } => response.poll(cx).map_ok(|ok| ok.map(Body::new)),
            Projection::Guarded { answer } => answer.poll_unpin(cx),
        }
    }
}

impl<F, E> fmt::Debug for ResponseFuture<F, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
