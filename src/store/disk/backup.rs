//! Copying an open store, as of one commit.

use std::{
    fs::{self, File},
    io,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
};

use super::{
    builder::Builder,
    database::Database,
    failure::io_error,
    files::{if_present, private_file, sync_dir},
    folder::{Folder, Format},
    rows,
};
use crate::protocol::Error;

/// Copies the store into a new folder. This call blocks.
pub(super) fn back_up(database: &Database, dir: &Path) -> Result<(), Error> {
    database.tree.ensure_open()?;
    let not_empty = || Error::invalid_setting("a backup needs a folder that is empty or not there");
    if if_present(fs::read_dir(dir))?.is_some_and(|mut files| files.next().is_some()) {
        return Err(not_empty());
    }
    let target = Folder::claim(dir)?;
    if target.format != Format::Unset {
        return Err(not_empty());
    }
    let copied = target.set_format(Format::UnfinishedBackup).and_then(|()| copy(database, &target));
    copied.and_then(|()| target.set_format(Format::Two)).inspect_err(|_| {
        let _ = fs::remove_dir_all(target.data());
        let _ = fs::remove_dir_all(target.streams());
        let _ = fs::remove_file(target.dir.join("FORMAT"));
    })
}

fn copy(database: &Database, target: &Folder) -> Result<(), Error> {
    let _running = Running::count(&database.backups);
    Builder::build(&target.data(), |builder| {
        database.tree.scan(b"", |all| {
            for row in all {
                let (row, value) = row?;
                database.tree.ensure_open()?;
                if let Some(Ok(id)) = row.strip_prefix(rows::FILES).map(TryInto::try_into) {
                    copy_file(&database.folder, target, u128::from_be_bytes(id))?;
                }
                builder.add(row.len() + value.len(), |copy| copy.insert(row, value))?;
            }
            Ok(())
        })
    })?;
    sync_dir(&target.streams())
}

fn copy_file(from: &Folder, to: &Folder, id: u128) -> Result<(), Error> {
    let missing = || Error::damaged("a stream's file is missing");
    let mut source = if_present(File::open(from.stream(id)))?.ok_or_else(missing)?;
    let mut copy = private_file().create_new(true).open(to.stream(id)).map_err(io_error)?;
    io::copy(&mut source, &mut copy).and_then(|_| copy.sync_data()).map_err(io_error)
}

/// Counts a backup for as long as it runs.
struct Running<'a>(&'a AtomicUsize);

impl<'a> Running<'a> {
    fn count(backups: &'a AtomicUsize) -> Self {
        backups.fetch_add(1, Ordering::SeqCst);
        Self(backups)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}
