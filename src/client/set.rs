//! Storing a value, with its options and conditions.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::FutureExt;

use super::{Call, Kv, call::written, prepared::AtomicCall};
use crate::protocol::{Error, Expiry, Guard, Request};

impl Kv {
    /// Stores a value. It gets the layer's default expiry, unless you call [`ttl`](Set::ttl). [`Set`]
    /// also has conditions and tags.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("greeting", "hello").await?;
    /// let won = kv.set("seat:14C", "ada").ttl(Duration::from_secs(600)).if_absent().await?;
    /// assert!(won);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::TooLarge`] for a value of over 256 MiB, or a tag of over 1 KiB.
    /// - [`Error::InvalidCall`] for over 32 tags.
    /// - [`Error::InvalidTtl`] if the [`vars`](Set::vars) hold a bad TTL.
    /// - [`Error::InvalidContentType`] for a malformed [`content_type`](Set::content_type).
    /// - [`Error::Full`] if the store has no room.
    /// - The [common errors](crate::Kv#common-errors).
    #[inline]
    pub fn set(&self, key: impl AsRef<[u8]>, value: impl Into<Bytes>) -> Set<'_> {
        Set(Call::new(self, Request::set(&key, value.into()), written))
    }
}

/// The future of [`Kv::set`]. With a condition, it gives whether the value was written.
#[derive(Debug)]
#[must_use = "a call does nothing until it is awaited"]
pub struct Set<'a, T = ()>(pub(super) Call<'a, T>);

impl<T> Set<'_, T> {
    /// Sets the expiry, in place of the layer's default.
    #[inline]
    pub fn ttl(self, expiry: impl Into<Expiry>) -> Self {
        Self(self.0.edit(|request| request.extensions.set_expiry(expiry)))
    }

    /// As [`ttl`](Self::ttl) with `Some`. With `None`, the layer's default stays.
    pub fn maybe_ttl(self, expiry: Option<Expiry>) -> Self {
        expiry.into_iter().fold(self, Self::ttl)
    }

    /// Gives the value a tag, by which [`Kv::tagged`] finds it. Call it again for more: a value takes
    /// up to 32 tags, of up to 1 KiB each.
    pub fn tag(self, tag: impl AsRef<[u8]>) -> Self {
        Self(self.0.edit(|request| request.extensions.add_tag(tag)))
    }

    /// Stores a content type, such as `image/png`, with the value. A [stream](Kv::stream) of the value
    /// tells it. A malformed one fails the call with [`Error::InvalidContentType`].
    pub fn content_type(self, content_type: impl AsRef<str>) -> Self {
        Self(self.0.edit(|request| request.extensions.set_content_type(content_type.as_ref())))
    }

    /// As [`content_type`](Self::content_type) with `Some`. With `None`, it changes nothing.
    pub fn maybe_content_type(self, content_type: Option<impl AsRef<str>>) -> Self {
        content_type.into_iter().fold(self, Self::content_type)
    }

    /// Takes the expiry from untyped input, such as `{"ttl": 60}` or `{"expiresAt": 1800000000000}`.
    /// [`ttl`](Self::ttl) wins over it.
    pub fn vars(self, vars: serde_json::Value) -> Self {
        Self(self.0.edit(|request| request.extensions.set_vars(vars)))
    }
}

impl<'a, T> From<Set<'a, T>> for AtomicCall<'a> {
    fn from(set: Set<'a, T>) -> Self {
        set.0.into_atomic_call()
    }
}

impl<'a> Set<'a> {
    /// Writes only if there is no live value.
    pub fn if_absent(self) -> Set<'a, bool> {
        Set(self.0.guarded(Guard::Absent))
    }

    /// Writes only if there is a live value.
    pub fn if_present(self) -> Set<'a, bool> {
        Set(self.0.guarded(Guard::Present))
    }

    /// Writes only if the live value is `old`.
    pub fn if_equals(self, old: impl Into<Bytes>) -> Set<'a, bool> {
        Set(self.0.guarded(Guard::equals(old.into())))
    }
}

impl<T> Future for Set<'_, T> {
    type Output = Result<T, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(cx)
    }
}
