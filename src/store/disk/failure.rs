//! What the errors of redb and of the file system mean.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
};

use crate::protocol::Error;

/// A failure inside a transaction. It keeps redb's types out of the public error's conversions.
pub(super) enum Failure {
    /// redb failed, and may refuse further work until it is reopened.
    Redb(Error),
    /// Another transaction broke redb while this one ran.
    Interrupted,
    /// redb is fine.
    Ours(Error),
}

impl Failure {
    fn of(error: redb::Error) -> Self {
        use redb::Error as E;
        Self::Redb(match error {
            E::PreviousIo | E::LockPoisoned(_) => return Self::Interrupted,
            E::Io(error) => io_error(error),
            E::Corrupted(_)
            | E::TableDoesNotExist(_)
            | E::TableIsMultimap(_)
            | E::TableTypeMismatch(_)
            | E::TypeDefinitionChanged(_) => Error::damaged(error.to_string()),
            E::DatabaseAlreadyOpen | E::LockProtocolMismatch => Error::InUse,
            E::UpgradeRequired(version) => {
                Error::UnknownFormat { found: format!("redb {version}") }
            }
            other => Error::store(other),
        })
    }

    pub(super) fn into_error(self) -> Error {
        match self {
            Self::Redb(error) | Self::Ours(error) => error,
            Self::Interrupted => Error::store(redb::Error::PreviousIo),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Ours(error)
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

/// redb trusts its pages, and may panic on a damaged one.
pub(super) fn contain<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    let damaged = |_| Err(Failure::Redb(Error::damaged("a page of data.redb makes no sense")));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(damaged)
}

pub(super) fn io_error(error: io::Error) -> Error {
    use io::ErrorKind::{FileTooLarge, InvalidData, QuotaExceeded, StorageFull, UnexpectedEof};
    match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => Error::Full,
        InvalidData | UnexpectedEof => Error::damaged(error.to_string()),
        _ => Error::store(error),
    }
}
