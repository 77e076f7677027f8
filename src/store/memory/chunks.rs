//! Streams in memory.

use std::{mem, ops::Range, sync::Arc};

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};

use super::compact::compact;
use crate::protocol::{Blob, ByteStream, Error, Response, Value, Version};

/// Smaller chunks are joined, since the cost of keeping each one apart would escape the bound.
const MIN_CHUNK: usize = 16 << 10;

struct Chunks {
    id: u64,
    size: u64,
    /// Each with its offset.
    chunks: Box<[(u64, Bytes)]>,
}

impl Blob for Chunks {
    fn id(&self) -> u128 {
        self.id.into()
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn open(self: Arc<Self>) -> ByteStream {
        self.chunks_from(0)
    }

    fn open_range(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        let first =
            self.chunks.partition_point(|(start, _)| *start <= range.start).saturating_sub(1);
        let skipped = self.chunks.get(first).map_or(0, |(start, _)| *start);
        self.chunks_from(first).cut(range.start - skipped..range.end - skipped)
    }
}

impl Chunks {
    fn chunks_from(self: Arc<Self>, first: usize) -> ByteStream {
        let chunks = (first..self.chunks.len()).map(move |n| self.chunks[n].1.clone());
        ByteStream::new(stream::iter(chunks.map(Ok::<_, Error>)))
    }
}

/// Gives up as soon as the body could never fit within `bound`.
pub(super) async fn upload(mut body: ByteStream, bound: Option<u64>) -> Result<Response, Error> {
    let (mut size, mut joiner) = (0, Joiner::default());
    while let Some(chunk) = body.try_next().await? {
        size += chunk.len() as u64;
        if bound.is_some_and(|bound| size > bound) {
            return Err(Error::Full);
        }
        joiner.push(chunk);
    }
    joiner.flush();
    let placed = joiner
        .chunks
        .into_iter()
        .scan(0, |offset, chunk| Some((mem::replace(offset, *offset + chunk.len() as u64), chunk)));
    let blob = Chunks { id: Version::fresh().0, size, chunks: placed.collect() };
    Ok(Response::Value(Value::stream(Arc::new(blob), None)))
}

/// Collects chunks, and joins each run of small ones.
#[derive(Default)]
struct Joiner {
    chunks: Vec<Bytes>,
    run: Vec<u8>,
}

impl Joiner {
    fn push(&mut self, chunk: Bytes) {
        if chunk.len() >= MIN_CHUNK {
            self.flush();
            self.chunks.push(compact(chunk));
            return;
        }
        self.run.extend_from_slice(&chunk);
        if self.run.len() >= MIN_CHUNK {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if !self.run.is_empty() {
            self.chunks.push(mem::take(&mut self.run).into_boxed_slice().into());
        }
    }
}
