//! Reading a value, or a part of it, as a stream.

use std::{
    ops::{Bound, Range, RangeBounds},
    sync::Arc,
};

use bytes::Bytes;

use super::{ByteStream, ContentTag, Error, Limit, MAX_VALUE_LEN, Value, content::Content};

impl Value {
    /// As [`into_bytes`](Self::into_bytes), but also reads a stream, up to [`MAX_VALUE_LEN`].
    pub async fn read(self) -> Result<Bytes, Error> {
        if !self.is_stream() {
            return self.into_bytes();
        }
        Limit::Value.check(self.size(), MAX_VALUE_LEN)?;
        self.into_stream().into_bytes().await
    }

    /// The chunks of a stream, or what [`into_bytes`](Self::into_bytes) gives as one chunk.
    pub fn into_stream(self) -> ByteStream {
        let content = self.content();
        self.download(0..content.size(), content)
    }

    /// The bytes in `range` of what [`into_stream`](Self::into_stream) gives.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidRange`] if the range reaches past the end, or ends before it starts.
    pub fn into_range(self, range: impl RangeBounds<u64>) -> Result<ByteStream, Error> {
        let content = self.content();
        let size = content.size();
        let range = within(range, size).ok_or(Error::InvalidRange { size })?;
        Ok(self.download(range, content))
    }

    /// The tag of this content. For plain bytes it takes a pass over them.
    pub fn content_tag(&self) -> ContentTag {
        self.content().tag(self.content_type())
    }

    fn content(&self) -> Content {
        match self.flat() {
            Ok(bytes) => Content::Bytes(bytes),
            Err(blob) => Content::Stream { id: blob.id(), size: blob.size() },
        }
    }

    fn download(&self, range: Range<u64>, content: Content) -> ByteStream {
        let len = range.end - range.start;
        let body = match (&content, self.body()) {
            (_, Err(blob)) if len == content.size() => Arc::clone(blob).open(),
            (_, Err(blob)) if len > 0 => Arc::clone(blob).open_range(range),
            (Content::Bytes(bytes), _) => {
                bytes.slice(range.start as usize..range.end as usize).into()
            }
            _ => Bytes::new().into(),
        };
        body.exactly(len).described(content, self.content_type())
    }
}

fn within(range: impl RangeBounds<u64>, size: u64) -> Option<Range<u64>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(before) => before.checked_add(1)?,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(last) => last.checked_add(1)?,
        Bound::Excluded(&end) => end,
        Bound::Unbounded => size,
    };
    (start <= end && end <= size).then_some(start..end)
}
