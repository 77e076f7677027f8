use std::{
    fmt,
    ops::Range,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_core::{Stream, stream::BoxStream};
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tower::BoxError;

use super::{Cause, ContentTag, Error, Limit, MAX_VALUE_LEN, content::Content};

/// A body of any length. It ends cleanly only if it is whole, and yields nothing after an error.
pub struct ByteStream(Box<Body>);

/// Boxed, so that it does not make every request large.
struct Body {
    // Never locked: it only makes requests and responses `Sync`.
    chunks: Mutex<Option<BoxStream<'static, Result<Bytes, Error>>>>,
    seen: u64,
    max: u64,
    limit: Limit,
    size: Option<u64>,
    content: Option<Content>,
    content_type: Option<Box<str>>,
}

impl ByteStream {
    /// Wraps a stream of chunks. An error of another type becomes [`Error::Body`].
    pub fn new<S, E>(chunks: S) -> Self
    where
        S: Stream<Item = Result<Bytes, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let chunks = chunks.map_err(|error| match error.into().downcast::<Error>() {
            Ok(error) => *error,
            Err(source) => Error::Body(Cause::new(source)),
        });
        Self(Box::new(Body {
            chunks: Mutex::new(Some(chunks.boxed())),
            seen: 0,
            max: u64::MAX,
            limit: Limit::Stream,
            size: None,
            content: None,
            content_type: None,
        }))
    }

    /// The length of the body, if it is known. For a range, that is the length of the range.
    pub fn size(&self) -> Option<u64> {
        self.0.size
    }

    /// The size of the whole value, if this was read from a store.
    pub fn total_size(&self) -> Option<u64> {
        self.0.content.as_ref().map(Content::size)
    }

    /// The content type that was stored with the value, or that of the request that this is the body of.
    pub fn content_type(&self) -> Option<&str> {
        self.0.content_type.as_deref()
    }

    /// The tag of the whole value, if this was read from a store. Ranges with equal tags fit together.
    pub fn content_tag(&self) -> Option<ContentTag> {
        self.0.content.as_ref().map(|content| content.tag(self.content_type()))
    }

    /// Drops the bytes before `range`, and stops at its end. It is for a [`Blob`](super::Blob) that reads whole chunks.
    #[must_use]
    #[doc(hidden)]
    pub fn cut(self, range: Range<u64>) -> Self {
        Self::new(stream::try_unfold((self, range), |(mut body, mut range)| async move {
            while !range.is_empty()
                && let Some(chunk) = body.try_next().await?
            {
                let len = chunk.len() as u64;
                let part = chunk.slice(range.start.min(len) as usize..range.end.min(len) as usize);
                range = range.start.saturating_sub(len)..range.end.saturating_sub(len);
                if !part.is_empty() {
                    return Ok(Some((part, (body, range))));
                }
            }
            Ok::<_, Error>(None)
        }))
    }

    /// Reads the whole body into memory, up to [`MAX_VALUE_LEN`].
    pub async fn into_bytes(mut self) -> Result<Bytes, Error> {
        let expected = self.size().unwrap_or(0).min(MAX_VALUE_LEN) as usize;
        self.limit(MAX_VALUE_LEN, Limit::Value);
        let mut chunks = self;
        let first = chunks.try_next().await?.unwrap_or_default();
        let Some(second) = chunks.try_next().await? else { return Ok(first) };
        // Each chunk is let go once it is copied, so the body is never in memory twice.
        let mut whole = Vec::with_capacity(expected);
        [first, second].into_iter().for_each(|chunk| whole.extend_from_slice(&chunk));
        while let Some(chunk) = chunks.try_next().await? {
            whole.extend_from_slice(&chunk);
        }
        Ok(whole.into_boxed_slice().into())
    }

    /// Makes it fail with [`Error::TooLarge`] as soon as more than `max` bytes have come.
    #[doc(hidden)]
    pub fn limit(&mut self, max: u64, limit: Limit) {
        if max < self.0.max {
            (self.0.max, self.0.limit) = (max, limit);
        }
    }

    pub(super) fn exactly(mut self, size: u64) -> Self {
        self.0.size = Some(size);
        self
    }

    pub(super) fn described(mut self, content: Content, content_type: Option<&str>) -> Self {
        self.0.content = Some(content);
        self.with_content_type(content_type)
    }

    pub(crate) fn with_content_type(mut self, content_type: Option<&str>) -> Self {
        self.0.content_type = content_type.map(Box::from);
        self
    }

    fn admit(&mut self, chunk: Option<Bytes>) -> Result<Option<Bytes>, Error> {
        self.0.seen += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        self.0.limit.check(self.0.seen, self.0.max)?;
        match self.0.size {
            Some(size) if self.0.seen > size || (chunk.is_none() && self.0.seen < size) => {
                Err(Error::damaged("a stream is not as long as when it was stored"))
            }
            _ => Ok(chunk),
        }
    }
}

impl Stream for ByteStream {
    type Item = Result<Bytes, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(chunks) = self.0.chunks.get_mut() else {
            return Poll::Ready(None);
        };
        let next = ready!(chunks.poll_next_unpin(cx)).transpose();
        let next = next.and_then(|chunk| self.admit(chunk)).transpose();
        if !matches!(next, Some(Ok(_))) {
            *self.0.chunks.get_mut() = None;
        }
        Poll::Ready(next)
    }
}

impl From<Bytes> for ByteStream {
    fn from(bytes: Bytes) -> Self {
        let size = bytes.len() as u64;
        Self::new(stream::iter([Ok::<_, Error>(bytes)])).exactly(size)
    }
}

impl fmt::Debug for ByteStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ByteStream").field("size", &self.0.size).finish_non_exhaustive()
    }
}
