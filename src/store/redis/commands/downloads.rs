//! Downloads. A small stream comes whole with its entry. A larger one is read chunk by chunk, under a
//! hold that keeps its chunks if the entry ends meanwhile: see `holds.lua`.

use std::{
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::{StreamExt, future::try_join_all, stream};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::{
    executor::Commands,
    reply::StoredStream,
    script::{self, Invocation},
};
use crate::protocol::{Blob, ByteStream, Error, Key, Value, Version};

/// The size of every chunk but the last. It leaves room for the server's header within 256 KiB.
pub(super) const CHUNK: usize = (256 << 10) - 64;
pub(super) const CHUNKS_IN_FLIGHT: usize = 4;
/// A stream up to this size is read in one step, and needs no hold.
pub(super) const WHOLE_STREAM: u64 = 1 << 20;
/// A hold lasts eleven minutes, so a download may stall for ten.
const RENEW_AFTER: Duration = Duration::from_secs(60);

/// Tells one download's hold from the others on the same chunks.
#[derive(Clone, Copy)]
pub(super) struct HoldToken(pub(super) u64);

impl HoldToken {
    pub(super) fn new() -> Self {
        Self(Version::fresh().0)
    }
}

/// A hash of chunks on the server.
pub(super) struct ChunkHash {
    pub(super) commands: Arc<Commands>,
    pub(super) bucket: usize,
    pub(super) key: Vec<u8>,
    pub(super) id: u128,
    pub(super) size: u64,
}

impl ChunkHash {
    pub(super) async fn read(&self, index: u64) -> Result<Bytes, Error> {
        let read = self.commands.router.read(self.bucket, ("HMGET", &self.key, "id", index));
        let fields: Option<(Option<String>, Option<Bytes>)> = read.await?;
        match fields {
            Some((Some(id), Some(chunk))) if id == format!("{:032x}", self.id) => Ok(chunk),
            _ => Err(Error::store("a stream was removed while its download had stalled")),
        }
    }

    /// The bytes in `range`, from the chunks that `read` gives by their index.
    pub(super) fn stream<F: Future<Output = Result<Bytes, Error>> + Send + 'static>(
        range: Range<u64>,
        read: impl FnMut(u64) -> F + Send + 'static,
    ) -> ByteStream {
        let indexes = range.start / CHUNK as u64..range.end.div_ceil(CHUNK as u64);
        let skipped = indexes.start * CHUNK as u64;
        let chunks = stream::iter(indexes).map(read).buffered(CHUNKS_IN_FLIGHT);
        ByteStream::new(chunks).cut(range.start - skipped..range.end - skipped)
    }
}

/// The stream of an entry that has been read. Its hold ends when this is dropped.
struct Download {
    chunks: ChunkHash,
    whole: Option<Bytes>,
    /// The name of the held chunks, and the token. A server that takes no writes gives no hold.
    hold: Option<(String, HoldToken)>,
    renewed: Mutex<Instant>,
}

impl Download {
    fn hold_call(&self, action: &str) -> Option<Invocation> {
        let ((held, token), ChunkHash { commands, bucket, .. }) =
            (self.hold.as_ref()?, &self.chunks);
        Some(commands.invocation(&script::HOLD, *bucket, &[], 0).arg((action, held, token.0)))
    }

    async fn read(self: Arc<Self>, index: u64) -> Result<Bytes, Error> {
        let is_due = self.renewed.lock().elapsed() >= RENEW_AFTER;
        if is_due && let Some(renew) = self.hold_call("renew") {
            *self.renewed.lock() = Instant::now();
            // The hold has time left, and the read tells if the chunks have gone.
            if let Err(error) = self.chunks.commands.run::<()>(renew).await {
                tracing::debug!(%error, "a download's hold was not renewed");
            }
        }
        self.chunks.read(index).await
    }
}

impl Blob for Download {
    fn id(&self) -> u128 {
        self.chunks.id
    }

    fn size(&self) -> u64 {
        self.chunks.size
    }

    fn open(self: Arc<Self>) -> ByteStream {
        let size = self.size();
        self.open_range(0..size)
    }

    fn open_range(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        match &self.whole {
            Some(whole) => ByteStream::from(whole.clone()).cut(range),
            None => ChunkHash::stream(range, move |index| Arc::clone(&self).read(index)),
        }
    }
}

/// If this fails, the hold lapses.
impl Drop for Download {
    fn drop(&mut self) {
        if let (Some(end), Ok(runtime)) = (self.hold_call("end"), Handle::try_current()) {
            let commands = Arc::clone(&self.chunks.commands);
            runtime.spawn(async move { drop(commands.run::<()>(end).await) });
        }
    }
}

impl Commands {
    /// The stream under `key`, which a script has given `whole`, or else has held with `token`.
    pub(super) fn download(
        self: &Arc<Self>,
        key: &Key,
        StoredStream { id, size, held }: StoredStream,
        whole: Option<Bytes>,
        token: HoldToken,
    ) -> Result<Value, Error> {
        let id = u128::from_str_radix(&id, 16).map_err(|_| Error::damaged("a stream's id"))?;
        let bucket = self.layout.bucket(key);
        let key = match &held {
            Some(held) => self.layout.own_key(bucket, "held:", held.as_bytes()).to_vec(),
            None => self.layout.value_key(bucket, key).to_vec(),
        };
        let chunks = ChunkHash { commands: Arc::clone(self), bucket, key, id, size };
        let (hold, renewed) = (held.map(|held| (held, token)), Mutex::new(Instant::now()));
        Ok(Value::stream(Arc::new(Download { chunks, whole, hold, renewed }), None))
    }

    /// Ends every hold that has lapsed. The end of each download ends a few too.
    pub(crate) async fn end_lapsed_holds(&self) -> Result<(), Error> {
        let buckets = (0..self.layout.buckets()).map(|bucket| async move {
            while self.run(self.invocation(&script::HOLD, bucket, &[], 0)).await? {}
            Ok(())
        });
        try_join_all(buckets).await.map(drop)
    }
}
