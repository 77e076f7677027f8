//! Streams in memory.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};

use crate::protocol::{Blob, ByteStream, Error, Response, Value};

struct Chunks {
    id: u64,
    size: u64,
    chunks: Vec<Bytes>,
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
    let mut blob =
        Chunks { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), size: 0, chunks: Vec::new() };
    while let Some(chunk) = body.try_next().await? {
        blob.size += chunk.len() as u64;
        if bound.is_some_and(|bound| blob.size > bound) {
            return Err(Error::Full);
        }
        blob.chunks.push(chunk);
    }
    Ok(Response::Value(Value::stream(Arc::new(blob), None)))
}
