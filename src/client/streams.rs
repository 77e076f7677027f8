//! The options of uploads and downloads.

use std::{
    ops::{Bound, RangeBounds},
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::FutureExt;

#[cfg(doc)]
use super::Kv;
use super::{Call, Set, send::CommitGuard};
use crate::protocol::{ByteStream, Error, Expiry, Guard, Response, Value};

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

impl<'a> Call<'a, Option<ByteStream>> {
    /// Reads only these bytes of the value. A range that reaches past its end fails the call with
    /// [`Error::InvalidRange`].
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower::Layer;
    /// # use tower_ttl::{Kv, TtlLayer, store::Memory};
    /// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("file", "hello, world").await?;
    /// let part = kv.stream("file").range(7..).await?.unwrap();
    /// assert_eq!(part.into_bytes().await?, "world");
    /// # Ok(()) }
    /// ```
    pub fn range(self, range: impl RangeBounds<u64>) -> StreamRange<'a> {
        let part = Part::Between(range.start_bound().cloned(), range.end_bound().cloned());
        StreamRange { read: self.finishing(Response::into_value), part }
    }

    /// Reads only the last `len` bytes of the value, or all of a shorter one.
    pub fn last(self, len: u64) -> StreamRange<'a> {
        StreamRange { read: self.finishing(Response::into_value), part: Part::Last(len) }
    }
}

/// The future of a [`Kv::stream`] with a [`range`](Call::range).
#[derive(Debug)]
#[must_use = "a call does nothing until it is awaited"]
pub struct StreamRange<'a> {
    read: Call<'a, Option<Value>>,
    part: Part,
}

#[derive(Clone, Copy, Debug)]
enum Part {
    Between(Bound<u64>, Bound<u64>),
    Last(u64),
}

impl Future for StreamRange<'_> {
    type Output = Result<Option<ByteStream>, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(value) = ready!(self.read.poll_unpin(cx))? else { return Poll::Ready(Ok(None)) };
        let range = match self.part {
            Part::Between(start, end) => (start, end),
            Part::Last(len) => {
                (Bound::Included(value.size().saturating_sub(len)), Bound::Unbounded)
            }
        };
        Poll::Ready(value.into_range(range).map(Some))
    }
}
