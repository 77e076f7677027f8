//! Counters.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::FutureExt;

use super::{Call, Kv};
use crate::protocol::{Count, Error, Expiry, Key, Op, Response};

impl Kv {
    /// Adds `by` to a counter, in one step. If several callers race, each gets a number of its own.
    ///
    /// A counter is a value in decimal text. A missing or expired counter starts from zero, with the
    /// call's [`ttl`](Increment::ttl) or else the layer's default. A live counter keeps its deadline.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower::Layer;
    /// # use tower_ttl::{Expiry, Kv, TtlLayer, store::Memory};
    /// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
    /// # let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(Memory::new()));
    /// let attempts = kv.increment("attempts:ada", 1).ttl(Duration::from_secs(600)).await?;
    /// assert_eq!(attempts.value(), 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::NotAnInteger`] if the value is not an `i64` in decimal text.
    /// - [`Error::Overflow`] if the sum is out of the range of `i64`.
    /// - [`Error::Full`] if the store has no room.
    /// - The [common errors](crate::Kv#common-errors). After [`Error::OutcomeUnknown`], the counter has
    ///   moved once or not at all.
    pub fn increment(&self, key: impl AsRef<[u8]>, by: i64) -> Increment<'_> {
        Increment(Call::new(
            self,
            Op::Increment { key: Key::new(key), by },
            |answer| match answer {
                Response::Count(count) => Ok(*count),
                other => Err(other.unexpected()),
            },
        ))
    }
}

/// The future of [`Kv::increment`].
#[derive(Debug)]
#[must_use = "a call does nothing until it is awaited"]
pub struct Increment<'a>(Call<'a, Count>);

impl Increment<'_> {
    /// Sets the expiry of a new counter, in place of any default.
    pub fn ttl(self, expiry: impl Into<Expiry>) -> Self {
        match expiry.into() {
            // A new counter has nothing to keep, and a live one keeps its deadline anyway.
            Expiry::Keep => self,
            expiry => Self(self.0.edit(|request| request.extensions.set_expiry(expiry))),
        }
    }
}

impl Future for Increment<'_> {
    type Output = Result<Count, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(cx)
    }
}
