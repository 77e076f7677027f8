//! Making files and folders that only their owner can use, and making their names durable.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind},
    path::Path,
};

use super::failure::io_error;
use crate::protocol::Error;

pub(super) fn create_private_dir(dir: &Path) -> Result<(), Error> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir).map_err(io_error)
}

pub(super) fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true);
    options
}

/// Makes the names in a directory durable. Windows neither needs nor allows it.
pub(super) fn sync_dir(dir: &Path) -> Result<(), Error> {
    if cfg!(unix) {
        File::open(dir).and_then(|dir| dir.sync_all()).map_err(io_error)?;
    }
    Ok(())
}

/// Gives `None` if the file is not there.
pub(super) fn if_present<T>(result: io::Result<T>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(io_error),
    }
}

/// Runs file work away from the async workers.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let runtime = tokio::runtime::Handle::try_current().map_err(Error::store)?;
    runtime.spawn_blocking(work).await.map_err(Error::store)?
}
