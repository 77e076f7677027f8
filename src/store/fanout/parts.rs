//! An uploaded stream, of which each target has its own copy.

use std::{ops::Range, sync::Arc};

use futures_util::stream;

use crate::protocol::{Blob, ByteStream, Error, Value};

/// What each target made of an upload.
pub(super) struct Parts {
    pub(super) each: Vec<Result<Value, Error>>,
    /// An upload that succeeded.
    pub(super) any: Value,
}

impl Blob for Parts {
    fn id(&self) -> u128 {
        self.any.stream_id().unwrap_or_default()
    }

    fn size(&self) -> u64 {
        self.any.size()
    }

    fn open(self: Arc<Self>) -> ByteStream {
        self.any.clone().into_stream()
    }

    fn open_range(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        let part = self.any.clone().into_range(range);
        part.unwrap_or_else(|error| ByteStream::new(stream::iter([Err(error)])))
    }
}

/// What the target at `index` is to store for `value`.
pub(super) fn part(value: &Value, index: usize) -> Result<Value, Error> {
    let own = value.blob::<Parts>().and_then(|parts| parts.each.get(index).cloned());
    own.unwrap_or_else(|| Ok(value.clone()))
}
