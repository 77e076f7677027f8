use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use axum::body::Body;
use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use http::{Request, Response};
use pin_project_lite::pin_project;
use tower::BoxError;
use tower_service::Service;

use super::{
    limiter::{Limiter, Verdict},
    policy::Quota,
};
use crate::web::problem::Unhandled;

pin_project! {
    /// The future of [`RateLimit`](super::RateLimit). If it is dropped, its request may still count.
    pub struct ResponseFuture<S, B> where S: Service<Request<B>> {
        limiter: Arc<Limiter>,
        #[pin]
        state: State<S, B, S::Future>,
    }
}

pin_project! {
    #[project = Projection]
    enum State<S, B, F> {
        Counting { verdict: BoxFuture<'static, Verdict>, call: Option<(S, Request<B>)> },
        Admitted { #[pin] response: F, quota: Option<Quota> },
    }
}

impl<S: Service<Request<B>>, B> ResponseFuture<S, B> {
    pub(super) fn new(limiter: Arc<Limiter>, ready: S, request: Request<B>) -> Self {
        let (head, body) = request.into_parts();
        let (counter, deciding) = (limiter.counter(&head), Arc::clone(&limiter));
        let verdict = async move {
            match counter {
                Ok(Some(counter)) => deciding.decide(counter).await,
                Ok(None) => Verdict::Admit(None),
                Err(problem) => problem.into(),
            }
        };
        let call = Some((ready, Request::from_parts(head, body)));
        Self { limiter, state: State::Counting { verdict: verdict.boxed(), call } }
    }
}

impl<S, ReqBody, ResBody> Future for ResponseFuture<S, ReqBody>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>>,
    ResBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Output = Result<Response<Body>, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        loop {
            match this.state.as_mut().project() {
                Projection::Counting { verdict, call } => {
                    let verdict = ready!(verdict.poll_unpin(cx));
                    let (mut inner, request) = call.take().expect("polled after it completed");
                    match verdict {
                        Verdict::Admit(quota) => {
                            this.state
                                .set(State::Admitted { response: inner.call(request), quota });
                        }
                        Verdict::Refuse(mut response) => {
                            response.extensions_mut().insert(Unhandled);
                            return Poll::Ready(Ok(response));
                        }
                    }
                }
                Projection::Admitted { response, quota } => {
                    let mut response = ready!(response.poll(cx))?.map(Body::new);
                    if let Some(quota) = *quota {
                        this.limiter.policy.describe(quota, response.headers_mut());
                    }
                    return Poll::Ready(Ok(response));
                }
            }
        }
    }
}

impl<S: Service<Request<B>>, B> fmt::Debug for ResponseFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
