//! Turning a folder of format 1 into one of format 2.
//!
//! The old database is only read. It stays in force until `FORMAT` says otherwise, so a migration
//! that was interrupted starts over. The files of streams stay as they are.

mod entries;
mod log;
pub(super) mod old;
mod progress;

use std::{fs, path::PathBuf, time::Instant};

use super::{builder::Builder, files::if_present, folder::Folder};
use crate::protocol::Error;

pub(super) fn old_database(folder: &Folder) -> PathBuf {
    folder.dir.join("data.redb")
}

pub(super) fn migrate(folder: &Folder) -> Result<(), Error> {
    tracing::info!("migrating the disk store from format 1 to format 2");
    let (started, scratch) = (Instant::now(), folder.dir.join("data.redb.repair"));
    let migrated = if_present(fs::remove_dir_all(folder.data())).and_then(|_| {
        old::read(&old_database(folder), &scratch, |old| {
            Builder::build(&folder.data(), |builder| {
                entries::copy(old, builder)?;
                log::copy(old, builder)
            })
        })
    });
    let _ = fs::remove_file(scratch);
    match &migrated {
        Ok(()) => tracing::info!(took = ?started.elapsed(), "migrated the disk store"),
        Err(_) => drop(fs::remove_dir_all(folder.data())),
    }
    migrated
}

/// Call it once the folder has opened in format 2.
pub(super) fn remove_old_database(folder: &Folder) {
    let _ = fs::remove_file(old_database(folder));
}
