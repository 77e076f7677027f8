//! Reading a stream from its objects, in constant memory.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use futures_core::stream::BoxStream;
use futures_util::{TryStreamExt, stream};
use object_store::GetOptions;

use super::{
    bucket::{Bucket, Renewal},
    pointer::Pointer,
    upload::Upload,
};
use crate::{
    protocol::{Blob, ByteStream, Error, Value},
    sync::{Detached, Progress, detach},
};

type Chunks = BoxStream<'static, object_store::Result<Bytes>>;

/// A stream in the bucket.
pub(super) struct ObjectStream {
    pub(super) bucket: Arc<Bucket>,
    pub(super) pointer: Pointer,
    /// Set if it has just been uploaded, rather than read from an entry.
    pub(super) upload: Option<Arc<Upload>>,
    renewal: Renewal,
}

impl ObjectStream {
    pub(super) fn new(bucket: &Arc<Bucket>, pointer: Pointer, upload: Option<Arc<Upload>>) -> Self {
        Self { bucket: Arc::clone(bucket), pointer, upload, renewal: Renewal::new(bucket) }
    }

    pub(super) fn into_value(self) -> Value {
        Value::stream(Arc::new(self), None)
    }

    /// Where the part of `range` that is in its first object ends.
    fn end_of_first_object(&self, range: &Range<u64>) -> u64 {
        let object_size = self.pointer.object_size;
        (range.start - range.start % object_size).saturating_add(object_size).min(range.end)
    }

    /// Asks for the part of `range` that is in its first object.
    fn request(&self, range: Range<u64>) -> Detached<Chunks> {
        let Pointer { name, object_size, .. } = self.pointer;
        let (start, len) =
            (range.start % object_size, self.end_of_first_object(&range) - range.start);
        let options =
            GetOptions { range: Some((start..start + len).into()), ..GetOptions::default() };
        let (objects, path) =
            (Arc::clone(&self.bucket.settings.objects), name.object(range.start / object_size));
        detach(Progress::default(), async move {
            Ok(objects.get_opts(&path, options).await.map_err(Error::store)?.into_stream())
        })
    }
}

impl Blob for ObjectStream {
    fn id(&self) -> u128 {
        self.pointer.name.stream
    }

    fn size(&self) -> u64 {
        self.pointer.size
    }

    fn open(self: Arc<Self>) -> ByteStream {
        let size = self.size();
        self.open_range(0..size)
    }

    fn open_range(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        let download = Box::new(Download { stream: self, rest: range, current: None, next: None });
        ByteStream::new(stream::try_unfold(download, |mut download| async move {
            if download.rest.is_empty() {
                return Ok::<_, Error>(None);
            }
            download.keep_objects().await;
            Ok(Some((download.next_chunk().await?, download)))
        }))
    }
}

struct Download {
    stream: Arc<ObjectStream>,
    /// What is still to be read.
    rest: Range<u64>,
    /// The response that has the start of `rest`.
    current: Option<Chunks>,
    /// The request for the next object, with its offset. It is sent early, to hide its latency.
    next: Option<(u64, Detached<Chunks>)>,
}

impl Download {
    /// A download within a quarter of the grace writes nothing, as the objects outlast their last key.
    async fn keep_objects(&mut self) {
        let ObjectStream { bucket, pointer, renewal, .. } = &*self.stream;
        if renewal.is_due(bucket)
            && let Err(error) = bucket.hold(pointer.name).await
        {
            tracing::debug!(%error, "a download's hold was not renewed");
        }
    }

    async fn next_chunk(&mut self) -> Result<Bytes, Error> {
        // The client's time-out ends a response that a slow reader leaves waiting, so ask once more.
        match self.read().await {
            Err(_) => {
                // The early request may hold the last permit of a client that limits its requests.
                self.next = None;
                self.read().await
            }
            chunk => chunk,
        }
    }

    async fn read(&mut self) -> Result<Bytes, Error> {
        let Self { stream, rest, current, next } = self;
        let end = stream.end_of_first_object(rest);
        let mut chunks = match (current.take(), next.take_if(|(start, _)| *start == rest.start)) {
            (Some(chunks), _) => chunks,
            (None, Some((_, request))) => request.await?,
            (None, None) => stream.request(rest.clone()).await?,
        };
        if next.is_none() && end < rest.end {
            *next = Some((end, stream.request(end..rest.end)));
        }
        let chunk = chunks.try_next().await.map_err(Error::store)?;
        let chunk = chunk.filter(|chunk| chunk.len() as u64 <= end - rest.start);
        let chunk = chunk
            .ok_or_else(|| Error::damaged("an object is not as long as when it was stored"))?;
        rest.start += chunk.len() as u64;
        *current = (rest.start < end).then_some(chunks);
        Ok(chunk)
    }
}
