mod backup;
mod builder;
mod change;
mod committer;
mod database;
mod due;
mod engine;
mod event;
mod events;
mod failure;
mod files;
mod folder;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod hot;
mod listings;
mod migration;
mod open;
mod opening;
mod orphans;
mod queue;
mod read_queue;
mod reader;
mod record;
mod reserve;
mod rows;
mod streams;
mod transaction;
mod writer;

use std::{
    fmt,
    future::ready,
    path::Path,
    sync::Arc,
    task::{Context, Poll},
};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tower_service::Service;

use self::{change::Change, files::blocking, open::Open};
use crate::protocol::{Capabilities, Error, Kind, Op, Request, Response};

/// A store in a folder, for values that must outlive a restart with no server to run.
///
/// A value, its deadline, its tags and its place in the due index are written in one commit, which
/// is on disk before the write is acknowledged. Concurrent writes share a commit. Streams, and
/// values over 512 KiB, live in files of their own. All that is read is checked against a checksum.
/// One process at a time can have the folder open; its clones share it.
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

impl Disk {
    /// Opens the store in `dir`, and creates it if there is none. It caches up to 64 MiB.
    ///
    /// A folder of format 1, which version 0.1 wrote, is migrated first.
    ///
    /// # Errors
    ///
    /// [`Error::InUse`], [`Error::UnknownFormat`] and [`Error::Damaged`] leave the folder as it is,
    /// and so does [`Error::Full`] from a migration.
    pub async fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with_cache(dir, 64 << 20).await
    }

    /// As [`open`](Self::open), with a cache of up to `bytes`.
    pub async fn open_with_cache(dir: impl AsRef<Path>, bytes: usize) -> Result<Self, Error> {
        let dir = dir.as_ref().to_owned();
        blocking(move || Ok(Self(Arc::new(Open::new(&dir, bytes as u64)?)))).await
    }

    /// Copies the store into `dir`, as it was at one moment during the call. Reads and writes go on
    /// meanwhile. The copy is durable once this returns, and [`open`](Self::open) opens it.
    ///
    /// The copy goes on if the future is dropped. One that a crash has cut short does not open.
    ///
    /// ```
    /// use tower_ttl::{Kv, store::Disk};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
    /// # let (dir, copy) = (tempfile::tempdir()?, tempfile::tempdir()?);
    /// let disk = Disk::open(&dir).await?;
    /// Kv::new(disk.clone()).set("session", "ada").await?;
    /// disk.backup(&copy).await?;
    /// assert_eq!(Kv::new(Disk::open(&copy).await?).require("session").await?, "ada");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::InvalidSetting`] if `dir` exists and is not empty, [`Error::Full`] if the copy does
    /// not fit, [`Error::Damaged`] if a table is damaged or a file is missing, and
    /// [`Error::Closed`] if the store closes first. None leaves a part of the copy behind.
    pub async fn backup(&self, dir: impl AsRef<Path>) -> Result<(), Error> {
        let (open, dir) = (Arc::clone(&self.0), dir.as_ref().to_owned());
        blocking(move || backup::back_up(&open.database, &dir)).await
    }
}

fn capabilities() -> Capabilities {
    let mut ours = Capabilities::new(Kind::Indexed { own_clock: false });
    (ours.guards, ours.streams) = (true, true);
    (ours.hints.bounded, ours.hints.durable) = (true, true);
    ours
}

impl Service<Request> for Disk {
    type Response = Response;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Response, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let open = &self.0;
        let now = |answer| ready(answer).boxed();
        match request.op {
            Op::Get { key } => open.get(key),
            Op::Has { key } => open.has(key),
            Op::Read { keys, payloads } => open.read(keys, payloads),
            Op::Commit(commit) => open.commit(commit),
            Op::Set { key, value, guard } => {
                let set =
                    request.extensions.refuse_expiry().and_then(|()| open.set(key, value, guard));
                set.unwrap_or_else(|error| now(Err(error)))
            }
            Op::Delete { key, guard } => open.change(Change::Guarded { key, record: None, guard }),
            Op::Clear { prefix } => {
                open.writer.clear(prefix).map_ok(|()| Response::written(true)).boxed()
            }
            Op::Upload { body, .. } => open.uploader().upload(body).map_ok(Response::Value).boxed(),
            Op::Keys { prefix } => now(Ok(Response::Keys(listings::keys(&open.database, &prefix)))),
            Op::Tagged { tag } => now(Ok(Response::Keys(listings::tagged(&open.database, &tag)))),
            Op::Due { now: time } => now(Ok(Response::Keys(listings::due(&open.database, time)))),
            Op::Log(op) => open.log(op),
            Op::Stats => {
                let database = Arc::clone(&open.database);
                blocking(move || database.stats().map(Response::from)).boxed()
            }
            Op::Close => open.writer.close().map_ok(|()| Response::Done).boxed(),
            Op::Hello(_) => now(Ok(capabilities().into())),
            _ => now(Ok(Response::Unsupported)),
        }
    }
}

impl fmt::Debug for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Disk").field("dir", &self.0.database.folder.dir).finish_non_exhaustive()
    }
}
