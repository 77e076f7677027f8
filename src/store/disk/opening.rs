//! Bringing a folder to the current format, whatever state it was left in.

use std::fs;

use super::{
    engine::Engine,
    failure::io_error,
    files::if_present,
    folder::{Folder, Format},
    migration,
};
use crate::protocol::Error;

/// Creates or migrates the database, as the folder needs. This call blocks.
pub(super) fn establish(folder: &Folder) -> Result<(), Error> {
    let is_old = migration::old_database(folder).try_exists().map_err(io_error)?;
    match folder.format {
        Format::Two | Format::UnfinishedBackup => return Ok(()),
        Format::One | Format::Unset if is_old => migration::migrate(folder)?,
        Format::One => return Err(Error::damaged("the folder has lost its data.redb")),
        Format::Unset => create(folder)?,
    }
    folder.set_format(Format::Two)
}

/// The database appears whole or not at all.
fn create(folder: &Folder) -> Result<(), Error> {
    if folder.data().try_exists().map_err(io_error)? {
        return Ok(());
    }
    if fs::read_dir(folder.streams()).map_err(io_error)?.next().is_some() {
        return Err(Error::damaged("the folder has lost its database"));
    }
    let draft = folder.dir.join("data.new");
    if_present(fs::remove_dir_all(&draft))?;
    Engine::create(&draft)?;
    fs::rename(draft, folder.data()).map_err(io_error)
}
