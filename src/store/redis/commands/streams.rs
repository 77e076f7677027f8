//! Streams. The chunks are the fields of a hash, which is built under a key of our own and then
//! renamed onto the value key. So the server expires, replaces and moves them as one.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;
use uuid::Uuid;

use super::{
    executor::Commands,
    script::{self, Invocation},
};
use crate::{
    protocol::{Blob, ByteStream, Error, Key, Value},
    store::redis::transport::Effect,
};

/// The size of every chunk but the last. It leaves room for the server's header within 256 KiB.
const CHUNK: usize = (256 << 10) - 64;
/// A stream up to this size is read in one step, so an overwrite cannot fail its download.
pub(crate) const WHOLE_STREAM: u64 = 1 << 20;
/// How long an upload may go without a chunk. This also ends one that a crash left behind.
const STALL_MILLIS: u64 = 3_600_000;
const CHUNKS_IN_FLIGHT: usize = 4;

/// A hash of chunks on the server.
pub(crate) struct Chunks {
    commands: Arc<Commands>,
    bucket: usize,
    key: Vec<u8>,
    id: u128,
    size: u64,
    source: Source,
}

enum Source {
    /// An upload that is not committed. Its hash is deleted when the `Chunks` is dropped.
    Upload,
    /// A stream under a value key, with its bytes if it is small enough to have been read whole.
    Stored(Option<Bytes>),
}

impl Chunks {
    pub(crate) fn key(&self) -> &[u8] {
        &self.key
    }

    /// How many fields the hash has: the chunks, and the format, the id and the size.
    pub(crate) fn fields(&self) -> u64 {
        self.size.div_ceil(CHUNK as u64) + 3
    }

    pub(crate) fn into_value(self) -> Value {
        Value::stream(Arc::new(self), None)
    }

    fn add_fields(&self) -> Invocation {
        Invocation::new(&script::UPLOAD, self.bucket, 1).arg(&self.key).arg(STALL_MILLIS)
    }

    async fn read(self: Arc<Self>, index: u64) -> Result<Bytes, Error> {
        let read = self.commands.router.read(self.bucket, ("HMGET", &self.key, "id", index));
        let fields: Option<(Option<String>, Option<Bytes>)> = read.await?;
        match fields {
            Some((Some(id), Some(chunk))) if id == format!("{:032x}", self.id) => Ok(chunk),
            _ => Err(Error::store("the stream was replaced, or ended, while it was being read")),
        }
    }
}

impl Blob for Chunks {
    fn id(&self) -> u128 {
        self.id
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn open(self: Arc<Self>) -> ByteStream {
        if let Source::Stored(Some(whole)) = &self.source {
            return whole.clone().into();
        }
        let reads =
            (0..self.size.div_ceil(CHUNK as u64)).map(move |index| Arc::clone(&self).read(index));
        ByteStream::new(stream::iter(reads).buffered(CHUNKS_IN_FLIGHT))
    }
}

impl Drop for Chunks {
    fn drop(&mut self) {
        if let (Source::Upload, Ok(runtime)) = (&self.source, Handle::try_current()) {
            let (commands, bucket) = (Arc::clone(&self.commands), self.bucket);
            let unlink = ("UNLINK", std::mem::take(&mut self.key));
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
        let mut upload =
            Chunks { commands: Arc::clone(self), bucket, key, id, size: 0, source: Source::Upload };

        let writes = rechunked(body).enumerate().map(|(index, chunk)| {
            let write = chunk
                .map(|chunk| (upload.add_fields().arg(index).arg(&chunk[..]), chunk.len() as u64));
            async move {
                let (write, len) = write?;
                self.run::<()>(write).await.map(|()| len)
            }
        });
        let add = |size, len| std::future::ready(Ok(size + len));
        upload.size = writes.buffer_unordered(CHUNKS_IN_FLIGHT).try_fold(0, add).await?;
        self.run::<()>(upload.add_fields().arg(("format", 1, "id", name, "size", upload.size)))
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
            matches!(chunks.source, Source::Upload)
                && Arc::ptr_eq(&chunks.commands, self)
                && chunks.bucket == self.layout.bucket(key)
        };
        match stream.blob::<Chunks>().filter(fits) {
            Some(upload) => Ok(upload),
            None => self.upload(key, stream.into_stream()).await.map(Arc::new),
        }
    }

    pub(crate) fn download(
        self: &Arc<Self>,
        key: &Key,
        id: &str,
        size: u64,
        whole: Option<Bytes>,
    ) -> Result<Value, Error> {
        let id = u128::from_str_radix(id, 16).map_err(|_| Error::damaged("a stream's id"))?;
        let bucket = self.layout.bucket(key);
        let key = self.layout.value_key(bucket, key).to_vec();
        Ok(Chunks {
            commands: Arc::clone(self),
            bucket,
            key,
            id,
            size,
            source: Source::Stored(whole),
        }
        .into_value())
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
