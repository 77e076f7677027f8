//! Transactions on the redb database, and reopening it after a failure.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;
use redb::{ReadTransaction, ReadableDatabase, ReadableTable, WriteTransaction};
use tokio::sync::watch;

use super::{
    failure::{Failure, contain},
    folder::Folder,
    hot::Hot,
    schema::{self, COMMITS, ENTRIES},
};
use crate::{
    events::Head,
    protocol::{Cause, Error},
};

/// How often a transaction starts over because others failed, as on a full disk, and interrupted it.
const ATTEMPTS: usize = 16;

pub(super) struct Database {
    pub(super) folder: Folder,
    pub(super) hot: Hot,
    /// How far the event log has come, as of the last commit.
    pub(super) head: watch::Sender<Head>,
    page_cache: usize,
    /// `None` once closed, and after a failure until the next use.
    redb: RwLock<Option<redb::Database>>,
    closed: AtomicBool,
}

impl Database {
    pub(super) fn open(folder: Folder, cache: usize) -> Result<Self, Error> {
        folder.establish(|file| {
            let create = || {
                let redb = redb::Builder::new()
                    .create_with_backend(redb::backends::FileBackend::new(file))?;
                let transaction = redb.begin_write()?;
                schema::create(&transaction)?;
                transaction.commit()?;
                Ok(redb.close()?)
            };
            create().map_err(Failure::into_error)
        })?;
        // The caches get under half. They take up nearly twice the memory that they count.
        let database = Self {
            folder,
            hot: Hot::new(cache as u64 / 6),
            head: watch::Sender::default(),
            page_cache: cache / 4,
            redb: RwLock::new(None),
            closed: AtomicBool::new(false),
        };
        database.read(|transaction| Ok(transaction.open_table(ENTRIES).map(drop)?))?;
        Ok(database)
    }

    /// Runs `read` on a snapshot.
    pub(super) fn read<T>(
        &self,
        read: impl Fn(&ReadTransaction) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        uninterrupted(|| self.with_redb(|redb| read(&redb.begin_read()?)))
    }

    /// Runs `write` in a transaction, which is durable once this returns. If `write` says that it
    /// changed nothing, nothing is written. Nor is it after any error but `OutcomeUnknown`.
    pub(super) fn write(
        &self,
        mut write: impl FnMut(&WriteTransaction) -> Result<bool, Failure>,
    ) -> Result<(), Error> {
        let written = uninterrupted(|| self.write_once(&mut write));
        self.hot.end_writes();
        written
    }

    fn write_once(
        &self,
        write: impl FnOnce(&WriteTransaction) -> Result<bool, Failure>,
    ) -> Result<(), Failure> {
        let mut commit = None;
        let written = self.with_redb(|redb| {
            let mut transaction = redb.begin_write()?;
            // Without it, opening after a crash would walk the whole file.
            transaction.set_quick_repair(true);
            if !write(&transaction)? {
                return Ok(transaction.abort()?);
            }
            let mut commits = transaction.open_table(COMMITS)?;
            commits.insert((), *commit.insert(last_commit(&commits)?.wrapping_add(1)))?;
            drop(commits);
            Ok(transaction.commit()?)
        });
        let Some(commit) = commit.filter(|_| written.is_err()) else { return written };
        // A commit can fail after it has become durable.
        match self.read(|transaction| last_commit(&transaction.open_table(COMMITS)?)) {
            Ok(last) if last == commit => Ok(()),
            Ok(_) => written,
            Err(error) => Err(Error::OutcomeUnknown(Cause::new(error)).into()),
        }
    }

    pub(super) fn close(&self) -> Result<(), Error> {
        let mut redb = self.redb.write();
        self.closed.store(true, Ordering::Relaxed);
        self.hot.clear();
        self.head.send_modify(|head| head.closed = true);
        let closed = contain(|| Ok(redb.take().map_or(Ok(()), redb::Database::close)?));
        self.folder.release()?;
        closed.map_err(Failure::into_error)
    }

    pub(super) fn ensure_open(&self) -> Result<(), Error> {
        if self.closed.load(Ordering::Relaxed) { Err(Error::Closed) } else { Ok(()) }
    }

    fn with_redb<T>(
        &self,
        work: impl FnOnce(&redb::Database) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let result = loop {
            if let Some(redb) = &*self.redb.read() {
                break contain(|| work(redb));
            }
            let mut redb = self.redb.write();
            self.ensure_open()?;
            if redb.is_none() {
                let open = || {
                    Ok(redb::Builder::new()
                        .set_cache_size(self.page_cache)
                        .open(self.folder.database())?)
                };
                *redb = Some(contain(open)?);
            }
        };
        if let Err(Failure::Redb(_) | Failure::Interrupted) = result {
            let _ = contain(|| Ok(self.redb.write().take().map(drop)));
        }
        result
    }
}

fn uninterrupted<T>(mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T, Error> {
    (0..ATTEMPTS)
        .map(|_| attempt())
        .find(|result| !matches!(result, Err(Failure::Interrupted)))
        .unwrap_or(Err(Failure::Interrupted))
        .map_err(Failure::into_error)
}

fn last_commit(commits: &impl ReadableTable<(), u64>) -> Result<u64, Failure> {
    Ok(commits.get(())?.map_or(0, |last| last.value()))
}

/// Runs file work away from the async workers.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let runtime = tokio::runtime::Handle::try_current().map_err(Error::store)?;
    runtime.spawn_blocking(work).await.map_err(Error::store)?
}
