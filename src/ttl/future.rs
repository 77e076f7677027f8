use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::task::coop;

use crate::{
    protocol::{Error, Response},
    sync::Detached,
};

/// The response of a [`TtlService`](crate::TtlService).
///
/// It holds no lock, so it may be awaited late or dropped. Dropping it before the store is
/// called changes nothing; after that, the write settles on its own.
pub struct ResponseFuture(pub(super) Detached<Response>);

impl Future for ResponseFuture {
    type Output = Result<Response, Error>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if matches!(self.0, Detached::Done(_)) {
            // A loop over a store that never waits must still let the sweeper run.
            ready!(coop::poll_proceed(cx)).made_progress();
        }
        Pin::new(&mut self.0).poll(cx)
    }
}

impl fmt::Debug for ResponseFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
