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
    /// The response of a [`TtlService`](crate::TtlService).
    ///
    /// It holds no lock, so it may be awaited late or dropped. Dropping it before the store is
    /// called changes nothing; after that, the write settles on its own.
    pub struct ResponseFuture<F> {
        #[pin]
        state: State<F>,
        observer: Observer,
    }
}

pin_project! {
    #[project = StateProj]
    enum State<F> {
        Ours { work: Detached<Response> },
        Theirs { #[pin] future: F },
    }
}

impl<F> ResponseFuture<F> {
    #[inline(always)]
    pub(super) fn ours(work: Detached<Response>) -> Self {
        Self { state: State::Ours { work }, observer: Observer::default() }
    }

    /// The answer of a store that enforces expiry itself.
    pub(super) fn theirs(future: F) -> Self {
        Self { state: State::Theirs { future }, observer: Observer::default() }
    }

    #[inline(always)]
    pub(super) fn observed_by(self, observer: Observer) -> Self {
        Self { observer, ..self }
    }
}

impl<F, E> Future for ResponseFuture<F>
where
    F: Future<Output = Result<Response, E>>,
    E: Into<BoxError>,
{
    type Output = Result<Response, Error>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let _entered = this.observer.enter();
        let result = match this.state.project() {
            StateProj::Ours { work } => {
                // A loop over a store that never waits must still let the sweeper run.
                let budget = ready!(coop::poll_proceed(cx));
                let result = ready!(Pin::new(work).poll(cx));
                budget.made_progress();
                result
            }
            StateProj::Theirs { future } => ready!(future.poll(cx)).map_err(Error::of_store),
        };
        this.observer.finish(&result);
        Poll::Ready(result)
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
