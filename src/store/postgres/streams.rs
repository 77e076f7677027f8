//! Streams, in chunks. One stays while an entry names it, or while it has a hold that has not
//! lapsed. An upload, a download and the removal of an entry each add a hold for the grace.

use std::{
    ops::Range,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{
    columns::{Columns, bigint, only},
    database::{Database, Flush, runtime},
    failure::Failure,
};
use crate::protocol::{Blob, ByteStream, Error, Value, Version};

/// The size of every chunk but the last.
const CHUNK_LEN: usize = 512 << 10;
const MAX_RECLAIM_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Stream {
    pub(super) id: [u8; 16],
    pub(super) size: u64,
    database: Arc<Database>,
    /// The chunks stay for the grace from this time on.
    held_since: Mutex<Instant>,
    /// Whether it is an upload that no commit has named.
    is_unclaimed: AtomicBool,
}

impl Stream {
    fn new(database: &Arc<Database>, id: [u8; 16], size: u64, is_upload: bool) -> Self {
        let (database, held_since) = (Arc::clone(database), Mutex::new(Instant::now()));
        Self { id, size, database, held_since, is_unclaimed: is_upload.into() }
    }

    /// The stream of an entry that has just been read.
    pub(super) fn stored(database: &Arc<Database>, id: [u8; 16], size: u64) -> Value {
        Value::stream(Arc::new(Self::new(database, id, size, false)), None)
    }

    /// From now on, dropping it does not remove its chunks.
    pub(super) fn keep(&self) {
        self.is_unclaimed.store(false, Ordering::Relaxed);
    }

    /// Adds a hold, if a quarter of the last one has passed.
    async fn renew(&self) -> Result<(), Error> {
        let (id, now) = (self.id, Instant::now());
        if now.duration_since(*self.held_since.lock()) < self.database.grace / 4 {
            return Ok(());
        }
        let hold = self.database.detached(|database| async move {
            let (id, grace) = (&id[..], database.grace_millis());
            let held = database.call("hold", &[&id, &grace]).write(Flush::Later).await;
            held.map_err(Failure::into_read_error)
        });
        hold.await?;
        *self.held_since.lock() = now;
        Ok(())
    }

    /// The commit that names the stream flushes its chunks, and checks that a crash has lost none.
    async fn append(&mut self, chunk: Vec<u8>) -> Result<(), Error> {
        let (id, start, len) = (self.id, bigint(self.size), chunk.len() as u64);
        let appended = self.database.detached(|database| async move {
            let (id, grace) = (&id[..], database.grace_millis());
            let call = database.call("append", &[&id, &start, &chunk, &grace]).moving(len);
            only(&call.write(Flush::Later).await.map_err(Failure::into_read_error)?)?
                .column::<bool>(0)
        });
        if !appended.await? {
            return Err(stream_gone());
        }
        self.size += len;
        Ok(())
    }

    async fn chunk(&self, start: u64) -> Result<Bytes, Error> {
        self.renew().await?;
        let (id, start) = (self.id, bigint(start));
        let chunk = self.database.detached(|database| async move {
            let id = &id[..];
            let rows =
                database.call("chunk", &[&id, &start]).moving(CHUNK_LEN as u64).read().await?;
            only(&rows)?.column::<Option<Vec<u8>>>(0)
        });
        let gone = || Error::store("a stream was removed while its download had stalled");
        chunk.await?.filter(|chunk| !chunk.is_empty()).map(Bytes::from).ok_or_else(gone)
    }
}

impl Blob for Stream {
    fn id(&self) -> u128 {
        u128::from_be_bytes(self.id)
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn open(self: Arc<Self>) -> ByteStream {
        let size = self.size;
        self.open_range(0..size)
    }

    fn open_range(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        let first = range.start - range.start % CHUNK_LEN as u64;
        let chunks = stream::try_unfold((self, first), |(stream, start)| async move {
            let chunk = stream.chunk(start).await?;
            let next = start + chunk.len() as u64;
            Ok::<_, Error>(Some((chunk, (stream, next))))
        });
        ByteStream::new(chunks).cut(range.start - first..range.end - first)
    }
}

/// If this fails, the chunks go once the upload's holds have lapsed.
impl Drop for Stream {
    fn drop(&mut self) {
        if *self.is_unclaimed.get_mut()
            && let Ok(runtime) = runtime()
        {
            let (database, id) = (Arc::clone(&self.database), self.id.to_vec());
            runtime.spawn(async move {
                let _ = database.call("abandon", &[&id]).write(Flush::Later).await;
            });
        }
    }
}

pub(super) async fn upload(database: &Arc<Database>, mut body: ByteStream) -> Result<Value, Error> {
    let id = u128::from(Version::fresh().0) << 64 | u128::from(Version::fresh().0);
    let (mut stream, mut chunk) = (Stream::new(database, id.to_be_bytes(), 0, true), Vec::new());
    while let Some(mut piece) = body.try_next().await? {
        while !piece.is_empty() {
            stream.renew().await?;
            chunk.extend_from_slice(&piece.split_to(piece.len().min(CHUNK_LEN - chunk.len())));
            if chunk.len() == CHUNK_LEN {
                stream.append(std::mem::take(&mut chunk)).await?;
            }
        }
    }
    if !chunk.is_empty() || stream.size == 0 {
        stream.append(chunk).await?;
    }
    Ok(Value::stream(Arc::new(stream), None))
}

pub(super) fn stream_gone() -> Error {
    Error::unsupported("a stream that is gone, or from another store")
}

/// Removes the chunks that nothing keeps, for as long as the store is there.
pub(super) async fn keep_reclaiming(database: Weak<Database>, grace: Duration) {
    loop {
        sleep((grace / 4).min(MAX_RECLAIM_PAUSE)).await;
        loop {
            let Some(database) = database.upgrade() else { return };
            let rows = database.call("reclaim", &[]).write(Flush::Later).await;
            let rows = rows.map_err(Failure::into_read_error);
            match rows.and_then(|rows| only(&rows)?.column(0)) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => {
                    tracing::debug!(%error, "unused streams were not removed from Postgres");
                    break;
                }
            }
        }
    }
}
