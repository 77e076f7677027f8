//! What the errors of the file system and of the tree mean.

use std::io;

use crate::protocol::Error;

pub(super) fn io_error(error: io::Error) -> Error {
    use io::ErrorKind::{FileTooLarge, InvalidData, QuotaExceeded, StorageFull, UnexpectedEof};
    match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => Error::Full,
        InvalidData | UnexpectedEof => Error::damaged(error.to_string()),
        _ => Error::store(error),
    }
}

/// The error for a file that the store cannot work without.
pub(super) fn required_file_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => Error::damaged("the folder has lost a file of its database"),
        _ => io_error(error),
    }
}

pub(super) fn tree_error(error: lsm_tree::Error) -> Error {
    match error {
        // A seek to before the start of a file that was cut short.
        lsm_tree::Error::Io(error) if error.kind() == io::ErrorKind::InvalidInput => {
            Error::damaged("a table is shorter than it says")
        }
        lsm_tree::Error::Io(error) => required_file_error(error),
        other => Error::damaged(format!("a table fails its checks: {other:?}")),
    }
}

/// Gives `None` in place of [`Error::Damaged`], for work that has to go on past damage.
pub(super) fn unless_damaged<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Damaged { .. }) => Ok(None),
        other => other.map(Some),
    }
}
