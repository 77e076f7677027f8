//! Storing a stream, with its options and conditions.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_core::Stream;
use futures_util::FutureExt;
use tower::BoxError;

use super::{Call, Kv, Set, call::written, send::CommitGuard};
use crate::protocol::{ByteStream, Error, Expiry, Guard, Key, Op, Response};

impl Kv {
    /// Stores a stream of chunks as one value. If the stream fails or the call is dropped, the old
    /// value stays.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// let chunks = ["hel", "lo"].map(|chunk| Ok::<_, std::io::Error>(chunk.into()));
    /// kv.set_stream("file", futures_util::stream::iter(chunks)).await?;
    /// assert_eq!(kv.require("file").await?, "hello");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Body`] if `body` gives an error.
    /// - [`Error::InvalidContentType`] for a malformed [`content_type`](SetStream::content_type).
    /// - [`Error::TooLarge`] past the layer's [`max_stream_len`](crate::TtlLayer::max_stream_len). On a
    ///   store that keeps no streams, the limit is 256 MiB.
    /// - [`Error::InvalidTtl`] if the [`vars`](SetStream::vars) hold a bad TTL.
    /// - [`Error::InvalidContentType`] for a malformed [`content_type`](SetStream::content_type).
    /// - [`Error::Full`] if the store has no room.
    /// - The [common errors](crate::Kv#common-errors).
    pub fn set_stream<S, E>(&self, key: impl AsRef<[u8]>, body: S) -> SetStream<'_>
    where
        S: Stream<Item = Result<Bytes, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let upload = Op::Upload { key: Key::new(key), body: ByteStream::new(body) };
        SetStream(Call::new(self, upload, written))
    }
}

/// The future of [`Kv::set_stream`]. With a condition, it gives whether the value was written.
///
/// A condition is checked once the last byte is stored, in one step with the write.
#[derive(Debug)]
#[must_use = "a call does nothing until it is awaited"]
pub struct SetStream<'a, T = ()>(pub(super) Call<'a, T>);

impl<T> SetStream<'_, T> {
    /// Sets the expiry, in place of the layer's default. A relative one counts from the moment
    /// that the last byte is stored.
    pub fn ttl(self, expiry: impl Into<Expiry>) -> Self {
        Self(Set(self.0).ttl(expiry).0)
    }

    /// As [`Set::maybe_ttl`].
    pub fn maybe_ttl(self, expiry: Option<Expiry>) -> Self {
        Self(Set(self.0).maybe_ttl(expiry).0)
    }

    /// As [`Set::tag`].
    pub fn tag(self, tag: impl AsRef<[u8]>) -> Self {
        Self(Set(self.0).tag(tag).0)
    }

    /// As [`Set::content_type`].
    pub fn content_type(self, content_type: impl AsRef<str>) -> Self {
        Self(Set(self.0).content_type(content_type).0)
    }

    /// As [`Set::maybe_content_type`].
    pub fn maybe_content_type(self, content_type: Option<impl AsRef<str>>) -> Self {
        Self(Set(self.0).maybe_content_type(content_type).0)
    }

    /// As [`Set::vars`].
    pub fn vars(self, vars: serde_json::Value) -> Self {
        Self(Set(self.0).vars(vars).0)
    }
}

impl<'a> SetStream<'a> {
    /// Writes only if there is no live value.
    pub fn if_absent(self) -> SetStream<'a, bool> {
        self.guarded(Guard::Absent)
    }

    /// Writes only if there is a live value.
    pub fn if_present(self) -> SetStream<'a, bool> {
        self.guarded(Guard::Present)
    }

    /// Writes only if the live value is `old`.
    pub fn if_equals(self, old: impl Into<Bytes>) -> SetStream<'a, bool> {
        self.guarded(Guard::equals(old.into()))
    }

    fn guarded(self, guard: Guard) -> SetStream<'a, bool> {
        let call = self.0.finishing(Response::into_committed);
        SetStream(call.edit(|upload| upload.extensions.insert(CommitGuard(guard))))
    }
}

impl<T> Future for SetStream<'_, T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(cx)
    }
}
