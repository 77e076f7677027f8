//! Uploads. The chunks are the fields of a hash, which is built under a key of our own and then
//! renamed onto the value key. So the server expires, replaces and moves them as one.

use std::{ops::Range, sync::Arc};

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;
use uuid::Uuid;

use super::{
    downloads::{CHUNK, CHUNKS_IN_FLIGHT, ChunkHash},
    executor::Commands,
    script::{self, Invocation},
};
use crate::{
    protocol::{Blob, ByteStream, Error, Key, Value},
    store::redis::transport::Effect,
};

/// How long an upload may go without a chunk. This also ends one that a crash left behind.
const STALL_MILLIS: u64 = 3_600_000;

/// An upload that is not committed. Its hash is deleted when this is dropped.
pub(crate) struct Chunks(ChunkHash);

impl Chunks {
    pub(crate) fn key(&self) -> &[u8] {
        &self.0.key
    }

    /// How many fields the hash has: the chunks, and the format, the id and the size.
    pub(crate) fn fields(&self) -> u64 {
        self.0.size.div_ceil(CHUNK as u64) + 3
    }

    pub(crate) fn into_value(self) -> Value {
        Value::stream(Arc::new(self), None)
    }

    fn add_fields(&self) -> Invocation {
        Invocation::new(&script::UPLOAD, self.0.bucket, 1).arg(self.key()).arg(STALL_MILLIS)
    }
}

impl Blob for Chunks {
    fn id(&self) -> u128 {
        self.0.id
    }

    fn size(&self) -> u64 {
        self.0.size
    }

    fn open(self: Arc<Self>) -> ByteStream {
        let size = self.size();
        self.open_range(0..size)
    }

    fn open_range(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        ChunkHash::stream(range, move |index| {
            let upload = Arc::clone(&self);
            async move { upload.0.read(index).await }
        })
    }
}

impl Drop for Chunks {
    fn drop(&mut self) {
        if let Ok(runtime) = Handle::try_current() {
            let (commands, bucket) = (Arc::clone(&self.0.commands), self.0.bucket);
            let unlink = ("UNLINK", std::mem::take(&mut self.0.key));
            runtime.spawn(async move {
                drop(commands.router.send(bucket, &unlink, Effect::Repeatable).await)
            });
        }
    }
}

impl Commands {
    pub(crate) async fn upload(
        self: &Arc<Self>,
        key: &Key,
        body: ByteStream,
    ) -> Result<Chunks, Error> {
        let (bucket, id) = (self.layout.bucket(key), Uuid::new_v4().as_u128());
        let name = format!("{id:032x}");
        let key = self.layout.own_key(bucket, "upload:", name.as_bytes()).to_vec();
        let mut upload = Chunks(ChunkHash { commands: Arc::clone(self), bucket, key, id, size: 0 });

        let writes = rechunked(body).enumerate().map(|(index, chunk)| {
            let write = chunk
                .map(|chunk| (upload.add_fields().arg(index).arg(&chunk[..]), chunk.len() as u64));
            async move {
                let (write, len) = write?;
                self.run::<()>(write).await.map(|()| len)
            }
        });
        let add = |size, len| std::future::ready(Ok(size + len));
        upload.0.size = writes.buffer_unordered(CHUNKS_IN_FLIGHT).try_fold(0, add).await?;
        self.run::<()>(upload.add_fields().arg(("format", 1, "id", name, "size", upload.0.size)))
            .await?;
        Ok(upload)
    }

    /// The upload to commit under `key`: `stream` itself if it is one, or else a copy of it.
    pub(crate) async fn upload_for(
        self: &Arc<Self>,
        key: &Key,
        stream: Value,
    ) -> Result<Arc<Chunks>, Error> {
        let fits = |chunks: &Arc<Chunks>| {
            Arc::ptr_eq(&chunks.0.commands, self) && chunks.0.bucket == self.layout.bucket(key)
        };
        match stream.blob::<Chunks>().filter(fits) {
            Some(upload) => Ok(upload),
            None => self.upload(key, stream.into_stream()).await.map(Arc::new),
        }
    }
}

fn rechunked(body: ByteStream) -> impl futures_core::Stream<Item = Result<Bytes, Error>> {
    stream::try_unfold((body, Bytes::new()), |(mut body, mut rest)| async move {
        let mut chunk = BytesMut::new();
        while chunk.len() < CHUNK {
            if rest.is_empty() {
                let Some(next) = body.try_next().await? else { break };
                rest = next;
            }
            chunk.extend_from_slice(&rest.split_to(rest.len().min(CHUNK - chunk.len())));
        }
        Ok((!chunk.is_empty()).then(|| (chunk.freeze(), (body, rest))))
    })
}
