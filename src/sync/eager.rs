//! Polls a future once, right away, so that a store that answers at once costs no allocation.

use std::{
    pin::Pin,
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;

/// A place to pin futures, which is reused for as long as they finish on their first poll.
///
/// The mutex is never locked: it only keeps the owner `Sync`.
pub(crate) struct Eager<F>(Mutex<Option<Pin<Box<Option<F>>>>>);

impl<F: Future> Eager<F> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Gives the output, or else the future. Its waker is not yet set, so poll it again.
    #[inline(always)]
    pub(crate) fn run(&mut self, future: F) -> Result<F::Output, Started<F>> {
        let mut place = self.0.get_mut().take().unwrap_or_else(|| Box::pin(None));
        place.set(Some(future));
        let mut started = Started(place);
        match Pin::new(&mut started).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => {
                *self.0.get_mut() = Some(started.0);
                Ok(output)
            }
            Poll::Pending => Err(started),
        }
    }
}

/// A future that did not finish on its first poll.
pub(crate) struct Started<F>(Pin<Box<Option<F>>>);

impl<F: Future> Future for Started<F> {
    type Output = F::Output;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let future = self.0.as_mut().as_pin_mut();
        let polled = future.map_or(Poll::Pending, |future| future.poll(cx));
        if polled.is_ready() {
            // A finished future may still hold a permit.
            self.0.set(None);
        }
        polled
    }
}
