mod chunks;
mod compact;
mod earliest;
mod entry;
mod evicting;
mod order;
mod table;
mod tags;

use std::{
    fmt,
    future::{Ready, ready},
    sync::Arc,
    task::{Context, Poll},
};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, future::Either, stream};
use tower_service::Service;

use self::{compact::compact_value, entry::deadline, evicting::Evicting, table::Table};
use crate::protocol::{
    ByteStream, Capabilities, Error, Guard, Key, Kind, Listed, Listing, Op, Outcomes, Request,
    Response, Stats, Timestamp, Value,
};

/// A store in this process's memory. Its clones share their entries.
///
/// A value or a chunk under 512 KiB is kept in an allocation of its own, so a small slice of a large
/// buffer, such as a request body, does not keep that buffer alive. Larger ones are not copied.
///
/// ```
/// use tower_ttl::store::{Memory, WhenFull};
///
/// let sessions = Memory::new();
/// let cache = Memory::bounded(64 << 20, WhenFull::Evict);
/// ```
#[derive(Clone)]
pub struct Memory(Arc<Entries>);

/// What a bounded [`Memory`] does with a write that does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    /// Drops entries that are rarely read, even live ones. For caches. An entry over 97% of the
    /// bound is refused.
    Evict,
    /// Fails the write with [`Error::Full`]. For data that must not be lost.
    Refuse,
}

/// Aligned so that cloning the store does not write to a cache line that reads need.
#[repr(align(128))]
enum Entries {
    Table(Table),
    Evicting(Box<Evicting>),
}

impl Memory {
    /// An empty store with no bound.
    pub fn new() -> Self {
        Self(Arc::new(Entries::Table(Table::new(None))))
    }

    /// An empty store that holds at most `bytes`. An entry counts its key, its value and 64 bytes,
    /// or 256 if it is a stream.
    pub fn bounded(bytes: u64, when_full: WhenFull) -> Self {
        Self(Arc::new(match when_full {
            WhenFull::Evict => Entries::Evicting(Box::new(Evicting::new(bytes))),
            WhenFull::Refuse => Entries::Table(Table::new(Some(bytes))),
        }))
    }

    /// How many entries it holds, including expired ones that are not yet reclaimed.
    pub fn len(&self) -> usize {
        match &*self.0 {
            Entries::Table(table) => table.len(),
            Entries::Evicting(cache) => cache.len(),
        }
    }

    /// Whether it holds nothing at all.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn get(&self, key: &Key) -> Option<Value> {
        match &*self.0 {
            Entries::Table(table) => table.get(key),
            Entries::Evicting(cache) => cache.get(key),
        }
    }

    #[inline]
    fn set(&self, key: Key, value: Value, guard: &Guard) -> Result<Outcomes, Error> {
        let value = compact_value(value, guard);
        match &*self.0 {
            Entries::Table(table) => table.set(key, value, guard),
            Entries::Evicting(cache) => cache.set(key, value, guard),
        }
    }

    #[inline]
    fn remove_if(&self, key: &Key, allows: impl FnOnce(&Value) -> bool) -> Option<Value> {
        match &*self.0 {
            Entries::Table(table) => table.remove_if(key, allows),
            Entries::Evicting(cache) => cache.remove_if(key, allows),
        }
    }

    /// The values are freed together at the end: in two short loops, the cache misses overlap.
    fn delete_due(&self, due: Vec<(Key, Timestamp)>) -> Vec<Listed> {
        let (mut removed, mut others) = (Vec::with_capacity(due.len()), Vec::new());
        for (key, at) in due {
            match self.remove_if(&key, |value| deadline(value) == Some(at)) {
                Some(value) => removed.push(value),
                None => others.push(key.into()),
            }
        }
        others
    }

    /// Lists part by part, so that no lock is held for long.
    fn list(&self, prefix: Key) -> impl Iterator<Item = Vec<Listed>> + use<> {
        let entries = Arc::clone(&self.0);
        (0..).map_while(move |part| match &*entries {
            Entries::Table(table) => table.list(part, &prefix),
            Entries::Evicting(cache) => (part == 0).then(|| cache.list(&prefix)),
        })
    }

    fn due(&self, now: Timestamp) -> impl Iterator<Item = Vec<Listed>> + use<> {
        let entries = Arc::clone(&self.0);
        (0..).map_while(move |part| match &*entries {
            Entries::Table(table) => table.due(part, now),
            Entries::Evicting(_) => None,
        })
    }

    fn tagged(&self, tag: &Key) -> impl Iterator<Item = Listed> {
        let keys = match &*self.0 {
            Entries::Table(table) => table.tags.keys(tag),
            Entries::Evicting(cache) => cache.tags.keys(tag),
        };
        keys.into_iter().filter_map(move |key| {
            // It may have been replaced since the index was read.
            let value = self.get(&key)?;
            value.labels()?.has_tag(tag).then(|| Listed { deadline: deadline(&value), key })
        })
    }

    fn bound(&self) -> Option<u64> {
        match &*self.0 {
            Entries::Table(table) => table.bound(),
            Entries::Evicting(cache) => Some(cache.bound()),
        }
    }

    fn stats(&self) -> Stats {
        let bytes = match &*self.0 {
            Entries::Table(table) => table.used(),
            Entries::Evicting(cache) => Some(cache.used()),
        };
        let free_bytes = self.bound().zip(bytes).map(|(bound, used)| bound.saturating_sub(used));
        Stats { entries: Some(self.len() as u64), bytes, free_bytes, ..Stats::default() }
    }

    fn capabilities(&self) -> Capabilities {
        let mut ours = Capabilities::new(Kind::Plain);
        (ours.guards, ours.streams, ours.tags) = (true, true, true);
        (ours.hints.bulk_delete, ours.hints.in_memory) = (true, true);
        if let Entries::Table(table) = &*self.0 {
            (ours.hints.bounded, ours.hints.due_index) = (table.bound().is_some(), true);
        }
        ours
    }

    fn upload(&self, body: ByteStream) -> BoxFuture<'static, Result<Response, Error>> {
        chunks::upload(body, self.bound()).boxed()
    }

    fn answer_rare(&self, op: Op) -> Response {
        match op {
            Op::Delete { key, guard } => {
                Response::written(self.remove_if(&key, |value| guard.allows(Some(value))).is_some())
            }
            Op::DeleteDue(due) => Response::Keys(self.delete_due(due).into_iter().collect()),
            Op::Has { key } => self.get(&key).map_or(Response::Missing, |_| Response::Present),
            Op::Keys { prefix } => listing(self.list(prefix)),
            Op::Due { now } => listing(self.due(now)),
            Op::Tagged { tag } => Response::Keys(self.tagged(&tag).collect()),
            Op::Clear { prefix } => {
                for listed in self.list(prefix).flatten() {
                    self.remove_if(&listed.key, |_| true);
                }
                Response::written(true)
            }
            Op::Hello(_) => self.capabilities().into(),
            Op::Stats => self.stats().into(),
            Op::Close => Response::Done,
            _ => Response::Unsupported,
        }
    }
}

fn listing(parts: impl Iterator<Item = Vec<Listed>> + Send + 'static) -> Response {
    Response::Keys(Listing::new(stream::iter(parts.flatten()).map(Ok)))
}

impl Service<Request> for Memory {
    type Response = Response;
    type Error = Error;
    type Future =
        Either<Ready<Result<Response, Error>>, BoxFuture<'static, Result<Response, Error>>>;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Request) -> Self::Future {
        // By reference, since each move of a request stalls the processor.
        if let Op::Get { key } = &request.op {
            return Either::Left(ready(Ok(Response::found(self.get(key)))));
        }
        Either::Left(ready(match request.op {
            Op::Set { key, value, guard } => match request.extensions.refuse_expiry() {
                Ok(()) => self.set(key, value, &guard).map(Response::Written),
                Err(error) => Err(error),
            },
            Op::Upload { body, .. } => return Either::Right(self.upload(body)),
            op => Ok(self.answer_rare(op)),
        }))
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").field("bound", &self.bound()).finish_non_exhaustive()
    }
}
