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
    #[inline]
    pub(crate) fn run(&mut self, future: F) -> Result<F::Output, Started<F>> {
        let mut place = self.0.get_mut().take().unwrap_or_else(|| Box::pin(None));
        place.set(Some(future));
        if let Some(future) = place.as_mut().as_pin_mut()
            && let Poll::Ready(output) = future.poll(&mut Context::from_waker(Waker::noop()))
        {
            place.set(None);
            *self.0.get_mut() = Some(place);
            return Ok(output);
        }
        Err(Started(place))
    }
}

/// A future that did not finish on its first poll.
pub(crate) struct Started<F>(Pin<Box<Option<F>>>);

impl<F: Future> Future for Started<F> {
    type Output = F::Output;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let Some(future) = self.0.as_mut().as_pin_mut() else { return Poll::Pending };
        let polled = future.poll(cx);
        if polled.is_ready() {
            // A finished future may still hold a permit.
            self.0.set(None);
        }
        polled
    }
}
