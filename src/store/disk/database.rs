//! The redb database: its tables, its errors, and reopening it after one.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::{AtomicBool, Ordering},
};

use parking_lot::RwLock;
use redb::{ReadTransaction, ReadableDatabase, TableDefinition, WriteTransaction};
use tokio::sync::watch;

use super::{
    folder::{Folder, io_error},
    hot::Hot,
    transaction::Tables,
};
use crate::{events::Head, protocol::Error};

/// Key to [`Record`](super::record::Record).
pub(super) const ENTRIES: TableDefinition<&[u8], &[u8]> = TableDefinition::new("entries");
/// A deadline followed by its key.
pub(super) const DUE: TableDefinition<&[u8], ()> = TableDefinition::new("due");
/// The id of a stream's file, to the number of entries that use it.
pub(super) const STREAMS: TableDefinition<u128, u64> = TableDefinition::new("streams");

/// How often a read starts over because failing writes, as on a full disk, interrupted it.
const READ_ATTEMPTS: usize = 16;

/// A failure inside a transaction. It keeps redb's types out of the public error's conversions.
pub(super) enum Failure {
    /// redb refuses all further work until it is reopened.
    Io(Error),
    /// Another transaction broke redb while this one ran.
    Interrupted,
    Other(Error),
}

impl Failure {
    fn of(error: redb::Error) -> Self {
        use redb::Error::{
            Corrupted, Io, PreviousIo, TableDoesNotExist, TableTypeMismatch, UpgradeRequired,
        };
        match error {
            Io(error) => Self::Io(io_error(error)),
            PreviousIo => Self::Interrupted,
            Corrupted(_) | TableDoesNotExist(_) | TableTypeMismatch(_) => {
                Self::Other(Error::damaged(error.to_string()))
            }
            UpgradeRequired(version) => {
                Self::Other(Error::UnknownFormat { found: format!("redb {version}") })
            }
            other => Self::Other(Error::store(other)),
        }
    }

    fn into_error(self) -> Error {
        match self {
            Self::Io(error) | Self::Other(error) => error,
            Self::Interrupted => Error::store(redb::Error::PreviousIo),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

macro_rules! from_redb {
    ($($error:ident),*) => {$(
        impl From<redb::$error> for Failure {
            fn from(error: redb::$error) -> Self {
                Self::of(error.into())
            }
        }
    )*};
}
from_redb!(CommitError, DatabaseError, StorageError, TableError, TransactionError);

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
                Tables::open(&transaction)?;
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
        (0..READ_ATTEMPTS)
            .map(|_| self.with_redb(|redb| read(&redb.begin_read()?)))
            .find(|result| !matches!(result, Err(Failure::Interrupted)))
            .unwrap_or(Err(Failure::Interrupted))
            .map_err(Failure::into_error)
    }

    /// Runs `write` in a transaction, which is durable once this returns. If `write` says that it
    /// changed nothing, nothing is written.
    pub(super) fn write(
        &self,
        write: impl FnOnce(&WriteTransaction) -> Result<bool, Failure>,
    ) -> Result<(), Error> {
        let written = self.with_redb(|redb| {
            let mut transaction = redb.begin_write()?;
            // Without it, opening after a crash would walk the whole file.
            transaction.set_quick_repair(true);
            if write(&transaction)? { Ok(transaction.commit()?) } else { Ok(transaction.abort()?) }
        });
        self.hot.end_writes();
        written.map_err(Failure::into_error)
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
        if let Err(Failure::Io(_) | Failure::Interrupted) = result {
            let _ = contain(|| Ok(self.redb.write().take().map(drop)));
        }
        result
    }
}

/// redb trusts its pages, and may panic on a damaged one.
fn contain<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    let damaged = |_| Err(Failure::Io(Error::damaged("a page of data.redb makes no sense")));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(damaged)
}

/// Runs file work away from the async workers.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let runtime = tokio::runtime::Handle::try_current().map_err(Error::store)?;
    runtime.spawn_blocking(work).await.map_err(Error::store)?
}
