use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio::task::coop;
use tower::BoxError;

use super::observe::Observer;
use crate::{
    protocol::{Error, Response},
    sync::Detached,
};

pin_project! {
    /// The response of a [`TtlService`](crate::TtlService) whose store has the future `F`.
    ///
    /// It holds no lock, so it may be awaited late or dropped. Dropping it before the store is
    /// called changes nothing; after that, the write finishes on its own. An operation that a native
    /// store answers is that store's own future, with no box around it unless it is traced or counted.
    pub struct ResponseFuture<F> {
        #[pin]
        state: State<F>,
    }
}

pin_project! {
    #[project = StateProjection]
    pub(super) enum State<F> {
        // The layer does the work.
        Own { work: Detached<Response> },
        // The request was passed on to a native store.
        Native { #[pin] future: F },
        // One of the others, whose result is yet to be counted or traced.
        Observed { inner: Pin<Box<ResponseFuture<F>>>, observer: Box<Observer> },
    }
}

impl<F> From<Detached<Response>> for State<F> {
    #[inline]
    fn from(work: Detached<Response>) -> Self {
        Self::Own { work }
    }
}

impl<F> ResponseFuture<F> {
    #[inline]
    pub(super) fn new(state: State<F>) -> Self {
        Self { state }
    }

    /// Has `observer` take note of the result, at once if that is there already.
    pub(super) fn observed_by(self, observer: Observer) -> Self {
        if let State::Own { work: Detached::Done(Some(result)) } = &self.state {
            observer.finish(result);
            return self;
        }
        Self::new(State::Observed { inner: Box::pin(self), observer: Box::new(observer) })
    }
}

impl<F, E> Future for ResponseFuture<F>
where
    F: Future<Output = Result<Response, E>>,
    E: Into<BoxError>,
{
    type Output = Result<Response, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let StateProjection::Own { work: Detached::Done(result) } =
            self.as_mut().project().state.project()
        {
            // A loop over a store that never waits must still let the sweeper run.
            ready!(coop::poll_proceed(cx)).made_progress();
            return result.take().map_or(Poll::Pending, Poll::Ready);
        }
        self.poll_waiting(cx)
    }
}

impl<F, E> ResponseFuture<F>
where
    F: Future<Output = Result<Response, E>>,
    E: Into<BoxError>,
{
    #[inline(never)]
    fn poll_waiting(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Response, Error>> {
        match self.project().state.project() {
            StateProjection::Own { work } => Pin::new(work).poll(cx),
            StateProjection::Native { future } => future.poll(cx).map_err(Error::of_store),
            StateProjection::Observed { inner, observer } => {
                let result = ready!(observer.span().in_scope(|| inner.as_mut().poll(cx)));
                observer.finish(&result);
                Poll::Ready(result)
            }
        }
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
