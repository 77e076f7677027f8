//! Listing and clearing keys.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use futures_util::StreamExt;

use super::{Call, Kv, call::written};
use crate::protocol::{Error, Key, Listing, Op};

impl Kv {
    /// Lists the live keys that start with `prefix`, in any order.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// use futures_util::TryStreamExt;
    ///
    /// kv.set("seat:14C", "ada").await?;
    /// let seats: Vec<_> = kv.keys("seat:").await?.try_collect().await?;
    /// assert_eq!(seats, ["seat:14C"]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Unsupported`] if the store cannot list its keys.
    /// - The [common errors](crate::Kv#common-errors), from the call or from the stream.
    pub fn keys(&self, prefix: impl AsRef<[u8]>) -> Call<'_, Keys> {
        Call::new(self, Op::Keys { prefix: Key::new(prefix) }, |keys| keys.into_listing().map(Keys))
    }

    /// Removes every key. The removal is not atomic, so a write that overlaps it may stay.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("greeting", "hello").await?;
    /// kv.clear().await?;
    /// assert!(!kv.has("greeting").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Unsupported`] if the store can neither clear nor list its keys.
    /// - The [common errors](crate::Kv#common-errors). Some keys may be gone by then, so call it again.
    pub fn clear(&self) -> Call<'_, ()> {
        self.clear_prefix(Key::default())
    }

    pub(super) fn clear_prefix(&self, prefix: Key) -> Call<'_, ()> {
        Call::new(self, Op::Clear { prefix }, written)
    }
}

/// The stream that [`Kv::keys`] and [`Kv::tagged`] give.
#[derive(Debug)]
pub struct Keys(pub(super) Listing);

impl Stream for Keys {
    type Item = Result<Key, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            match ready!(self.0.poll_next_unpin(cx)) {
                Some(Ok(listed)) if listed.key.is_reserved() => {}
                next => return Poll::Ready(next.map(|listed| Ok(listed?.key))),
            }
        }
    }
}
