//! Streams in memory.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};

use super::compact::compact;
use crate::protocol::{Blob, ByteStream, Error, Response, Value};

/// Smaller chunks are joined, since the cost of keeping each one apart would escape the bound.
const MIN_CHUNK: usize = 16 << 10;

struct Chunks {
    id: u64,
    size: u64,
    chunks: Box<[Bytes]>,
}

impl Blob for Chunks {
    fn id(&self) -> u128 {
        self.id.into()
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn open(self: Arc<Self>) -> ByteStream {
        let chunks = (0..self.chunks.len()).map(move |n| Ok::<_, Error>(self.chunks[n].clone()));
        ByteStream::new(stream::iter(chunks))
    }
}

/// Gives up as soon as the body could never fit within `bound`.
pub(super) async fn upload(mut body: ByteStream, bound: Option<u64>) -> Result<Response, Error> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    let (mut size, mut joiner) = (0, Joiner::default());
    while let Some(chunk) = body.try_next().await? {
        size += chunk.len() as u64;
        if bound.is_some_and(|bound| size > bound) {
            return Err(Error::Full);
        }
        joiner.push(chunk);
    }
    joiner.flush();
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    let blob = Chunks { id, size, chunks: joiner.chunks.into() };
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
