//! The files of a store, and the claim that keeps other processes out.

use std::{
    fs::{self, File, TryLockError},
    io::{Read, Seek, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::Duration,
};

use uuid::Uuid;

use super::{
    failure::io_error,
    files::{create_private_dir, private_file, sync_dir},
};
use crate::protocol::Error;

/// What the file `FORMAT` says.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    /// The store is new, or its creation was interrupted.
    Unset,
    One,
    Two,
    /// No release opens this, so a backup that was interrupted never passes for a whole one.
    UnfinishedBackup,
}

impl Format {
    fn text(self) -> &'static str {
        match self {
            Self::Unset => "",
            Self::One => "tower-ttl disk 1\n",
            Self::Two => "tower-ttl disk 2\n",
            Self::UnfinishedBackup => "unfinished backup\n",
        }
    }
}

pub(super) struct Folder {
    pub(super) dir: PathBuf,
    /// The format at the time of the claim.
    pub(super) format: Format,
    /// `FORMAT`, which is locked for as long as the store is open.
    lock: File,
    /// The upper half of the id of each stream that is uploaded while this is open.
    run: u64,
    uploads: AtomicU64,
}

impl Folder {
    pub(super) fn claim(dir: &Path) -> Result<Self, Error> {
        let dir = std::path::absolute(dir).map_err(io_error)?;
        create_private_dir(&dir)?;
        let lock = private_file().create(true).open(dir.join("FORMAT")).map_err(io_error)?;
        wait_for_lock(&lock)?;
        let mut found = Vec::new();
        (&lock).take(64).read_to_end(&mut found).map_err(io_error)?;
        let found = String::from_utf8_lossy(&found);
        let format = [Format::Unset, Format::One, Format::Two]
            .into_iter()
            .find(|format| format.text().trim() == found.trim())
            .ok_or_else(|| Error::UnknownFormat { found: found.trim().to_owned() })?;
        create_private_dir(&dir.join("streams"))?;
        let run = Uuid::new_v4().as_u64_pair().0;
        Ok(Self { dir, format, lock, run, uploads: AtomicU64::new(0) })
    }

    /// Makes all that is in the folder durable, and then declares its format.
    pub(super) fn set_format(&self, format: Format) -> Result<(), Error> {
        sync_dir(&self.dir)?;
        self.dir.parent().map(sync_dir);
        let (mut file, text) = (&self.lock, format.text());
        let written = file.rewind().and_then(|()| file.write_all(text.as_bytes()));
        let cut = written.and_then(|()| file.set_len(text.len() as u64));
        cut.and_then(|()| file.sync_all()).map_err(io_error)
    }

    pub(super) fn release(&self) -> Result<(), Error> {
        self.lock.unlock().map_err(io_error)
    }

    pub(super) fn data(&self) -> PathBuf {
        self.dir.join("data")
    }

    pub(super) fn open_reserve(&self) -> Result<File, Error> {
        private_file().create(true).open(self.dir.join("reserve")).map_err(io_error)
    }

    pub(super) fn streams(&self) -> PathBuf {
        self.dir.join("streams")
    }

    pub(super) fn stream(&self, id: u128) -> PathBuf {
        self.streams().join(format!("{id:032x}"))
    }

    pub(super) fn create_stream(&self) -> Result<(u128, File), Error> {
        let id =
            u128::from(self.run) << 64 | u128::from(self.uploads.fetch_add(1, Ordering::Relaxed));
        Ok((id, private_file().create_new(true).open(self.stream(id)).map_err(io_error)?))
    }

    /// The ids of the stream files from before this was opened. Other files are not ours.
    pub(super) fn earlier_streams(&self) -> impl Iterator<Item = u128> + use<> {
        let run = u128::from(self.run);
        let files = fs::read_dir(self.streams()).into_iter().flatten().flatten();
        let names = files.filter_map(|file| file.file_name().into_string().ok());
        let ids = names
            .filter_map(|name| u128::from_str_radix(&name, 16).ok().filter(|_| name.len() == 32));
        ids.filter(move |id| id >> 64 != run)
    }
}

/// Waits half a second, since a store that was just dropped closes in the background.
fn wait_for_lock(file: &File) -> Result<(), Error> {
    for _ in 0..25 {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(20)),
            Err(TryLockError::Error(error)) => return Err(io_error(error)),
        }
    }
    Err(Error::InUse)
}
