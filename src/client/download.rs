//! Reading a value, or a range of it, as a stream.

use std::{
    ops::{Bound, RangeBounds},
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::FutureExt;

use super::{Call, Kv};
use crate::protocol::{ByteStream, Error, Request, Response, Value};

impl Kv {
    /// Gives the live value as a stream of chunks, or `None`. [`range`](Call::range) and
    /// [`last`](Call::last) read only a part. A download that began in time finishes after the
    /// deadline too, unless it [stalls](crate::manual::files#downloads).
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// use futures_util::TryStreamExt;
    ///
    /// kv.set("file", "hello").await?;
    /// let chunks: Vec<_> = kv.stream("file").await?.unwrap().try_collect().await?;
    /// assert_eq!(chunks.concat(), b"hello");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidRange`] for a range that reaches past the end of the value.
    /// - The [common errors](crate::Kv#common-errors), from the call or from the stream. A download
    ///   that fails ends with an error, so a short body never looks whole.
    pub fn stream(&self, key: impl AsRef<[u8]>) -> Call<'_, Option<ByteStream>> {
        Call::new(self, Request::get(&key), |found| Ok(found.into_value()?.map(Value::into_stream)))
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
