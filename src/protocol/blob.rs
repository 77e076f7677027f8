use std::{any::Any, ops::Range, sync::Arc};

use super::ByteStream;

/// A stream's bytes, at rest in a store.
///
/// A store answers [`Op::Upload`](super::Op::Upload) with one, and is handed it again by the
/// [`Op::Set`](super::Op::Set) that commits it. If it is dropped before that, it removes its bytes.
pub trait Blob: Any + Send + Sync {
    /// Tells this stream from every other one that the store has held, also before a restart.
    fn id(&self) -> u128;

    /// The length in bytes. A download of any other length ends in an error.
    fn size(&self) -> u64;

    /// Starts a download.
    fn open(self: Arc<Self>) -> ByteStream;

    /// Starts a download of `range`, which is within the stream. By default it reads from the start,
    /// so a store that can seek overrides it.
    fn open_range(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        self.open().cut(range)
    }
}
