//! Removing a value, or giving it a new expiry.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::FutureExt;

use super::{Call, Kv, get::read_value, prepared::AtomicCall};
use crate::protocol::{Error, Expiry, Guard, Key, Op, Request, Response};

impl Kv {
    /// Removes a value, and gives whether a live value was there.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("seat:14C", "ada").await?;
    /// assert!(!kv.delete("seat:14C").if_equals("bob").await?);
    /// assert!(kv.delete("seat:14C").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors).
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Change<'_> {
        Change(Call::new(self, Request::delete(&key), Response::into_committed))
    }

    /// Removes the live value and gives it. If several callers race, exactly one gets the value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("token", "ada").await?;
    /// assert_eq!(kv.take("token").await?.unwrap(), "ada");
    /// assert_eq!(kv.take("token").await?, None);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`get`](Self::get). After an error that leaves the outcome open, the value may be
    /// gone.
    pub async fn take(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>, Error> {
        read_value(self.dispatch(Op::Take { key: Key::new(key) }.into())).await
    }

    /// Gives the live value a new expiry. The result says whether there was a live value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Expiry, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("seat:14C", "ada").await?;
    /// assert!(kv.expire("seat:14C", Expiry::Never).await?);
    /// assert_eq!(kv.ttl("seat:14C").await?.unwrap().left(), None);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Full`] if the store has no room.
    /// - The [common errors](crate::Kv#common-errors).
    pub fn expire(&self, key: impl AsRef<[u8]>, expiry: impl Into<Expiry>) -> Change<'_> {
        let expire = Request::from(Op::Expire { key: Key::new(key), guard: Guard::Always });
        Change(Call::new(self, expire.ttl(expiry), Response::into_committed))
    }
}

/// The future of [`Kv::delete`] and [`Kv::expire`]. It gives whether a live value was changed.
#[derive(Debug)]
#[must_use = "a call does nothing until it is awaited"]
pub struct Change<'a>(pub(super) Call<'a, bool>);

impl Change<'_> {
    /// Acts only if the live value is `old`.
    pub fn if_equals(self, old: impl Into<Bytes>) -> Self {
        Self(self.0.guarded(Guard::equals(old.into())))
    }
}

impl<'a> From<Change<'a>> for AtomicCall<'a> {
    fn from(change: Change<'a>) -> Self {
        change.0.into_atomic_call()
    }
}

impl Future for Change<'_> {
    type Output = Result<bool, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(cx)
    }
}
