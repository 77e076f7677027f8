mod commit;
mod database;
mod events;
mod failure;
mod folder;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod hot;
mod lookup;
mod read_queue;
mod reader;
mod record;
mod reserve;
mod schema;
mod streams;
mod transaction;
mod writer;

use std::{
    any::TypeId,
    fmt,
    future::ready,
    path::Path,
    sync::Arc,
    task::{Context, Poll},
};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tower_service::Service;

use self::{
    database::Database, folder::Folder, read_queue::ReadQueue, transaction::Change, writer::Writer,
};
use crate::{
    events::EventLog,
    protocol::{Capabilities, Error, Guard, Key, MovedFrom, Op, Report, Request, Response, Value},
};

/// A larger value goes into a file. redb would round it up to a power of two, and read all of that
/// for each look at it or at a key beside it.
const MAX_INLINE_LEN: u64 = 512 << 10;

/// A store in a folder, for values that must outlive a restart with no server to run.
///
/// A value, its deadline and its place in the due index are written in one transaction, which is
/// on disk before the write is acknowledged. Concurrent writes share a commit. Streams, and
/// values over 512 KiB, live in files of their own. One process at a time can have the folder open;
/// its clones share it.
///
/// ```
/// use std::time::Duration;
/// use tower::Layer;
/// use tower_ttl::{Kv, TtlLayer, store::Disk};
///
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// # let dir = tempfile::tempdir()?;
/// let kv = Kv::new(TtlLayer::new(Duration::from_secs(3600)).layer(Disk::open(&dir).await?));
/// kv.set("session", "ada").await?;
/// kv.close().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Disk(Arc<Open>);

/// The folder closes when the last clone lets go of this.
struct Open {
    database: Arc<Database>,
    writer: Writer,
    reads: ReadQueue,
    log: Arc<EventLog>,
}

impl Disk {
    /// Opens the store in `dir`, and creates it if there is none. It caches up to 64 MiB.
    ///
    /// # Errors
    ///
    /// [`Error::InUse`], [`Error::UnknownFormat`] and [`Error::Damaged`] leave the folder as it is.
    pub async fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with_cache(dir, 64 << 20).await
    }

    /// As [`open`](Self::open), with a cache of up to `bytes`.
    pub async fn open_with_cache(dir: impl AsRef<Path>, bytes: usize) -> Result<Self, Error> {
        let dir = dir.as_ref().to_owned();
        database::blocking(move || {
            let database = Arc::new(Database::open(Folder::claim(&dir)?, bytes)?);
            let writer = Writer::start(Arc::clone(&database))?;
            let log = Arc::new(events::open(&database, &writer)?);
            Ok(Self(Arc::new(Open { database, writer, reads: ReadQueue::default(), log })))
        })
        .await
    }

    fn set(
        &self,
        key: Key,
        value: Value,
        guard: Guard,
        source: Option<MovedFrom>,
    ) -> BoxFuture<'static, Result<Response, Error>> {
        source.iter().for_each(MovedFrom::mark_handled);
        let large = !value.is_stream() && value.size() > MAX_INLINE_LEN;
        let set = |value| Change::Set { key, value, guard, source };
        // Bytes that came through no layer must come back as bytes.
        let Some(lifespan) = value.lifespan().filter(|_| large) else {
            return self.change(set(value));
        };
        let disk = self.clone();
        self.clone().spill(value, lifespan).and_then(move |file| disk.change(set(file))).boxed()
    }

    fn change(&self, change: Change) -> BoxFuture<'static, Result<Response, Error>> {
        self.0.writer.apply(change).map_ok(Response::written).boxed()
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        drop(self.writer.close());
    }
}

impl Service<Request> for Disk {
    type Response = Response;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Response, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let answer = match request.op {
            Op::Get { key } => match self.0.database.hot.get(&key) {
                Some(value) => Ok(Response::Value(value)),
                None => return self.clone().get(key).map_ok(Response::found).boxed(),
            },
            Op::Has { key } => {
                let present =
                    |value: Option<_>| value.map_or(Response::Missing, |_| Response::Present);
                return self.clone().get(key).map_ok(present).boxed();
            }
            Op::Set { key, value, guard } => match request.extensions.refuse_expiry() {
                Ok(()) => return self.set(key, value, guard, request.extensions.get().cloned()),
                Err(error) => Err(error),
            },
            Op::Delete { key, guard } => {
                let report = request.extensions.get::<Report>().cloned();
                return self.change(Change::Delete { key, guard, report });
            }
            Op::Clear { prefix } => return self.change(Change::Clear { prefix }),
            Op::Upload { body, .. } => {
                return self.clone().upload(body).map_ok(Response::Value).boxed();
            }
            Op::Keys { prefix } => Ok(Response::Keys(self.keys(prefix))),
            Op::Due { now } => Ok(Response::Keys(self.due(now))),
            Op::Close => return self.0.writer.close().map_ok(|()| Response::Done).boxed(),
            Op::Hello(_) => Ok(Response::Capabilities(Box::new(Capabilities {
                guards: true,
                streams: true,
                bounded: true,
                durable: true,
                due_index: true,
                answered_by: Some(TypeId::of::<Self>()),
                event_log: Some(self.0.log.clone()),
                ..Capabilities::default()
            }))),
            _ => Ok(Response::Unsupported),
        };
        ready(answer).boxed()
    }
}

impl fmt::Debug for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Disk").field("dir", &self.0.database.folder.dir).finish_non_exhaustive()
    }
}
