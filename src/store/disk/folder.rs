//! The files of a store, and the claim that keeps other processes out.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{Read, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::Duration,
};

use uuid::Uuid;

use super::failure::io_error;
use crate::protocol::Error;

const FORMAT: &str = "tower-ttl disk 1\n";

pub(super) struct Folder {
    pub(super) dir: PathBuf,
    /// Holds the format version, and is locked for as long as the store is open.
    format: File,
    /// Whether the format version was there, which it is once the database has been created.
    established: bool,
    /// The upper half of the id of each stream that is uploaded while this is open.
    run: u64,
    uploads: AtomicU64,
}

impl Folder {
    pub(super) fn claim(dir: &Path) -> Result<Self, Error> {
        let dir = std::path::absolute(dir).map_err(io_error)?;
        create_private_dir(&dir)?;
        let mut format = private_file().create(true).open(dir.join("FORMAT")).map_err(io_error)?;
        lock(&format)?;
        let mut found = Vec::new();
        (&mut format).take(64).read_to_end(&mut found).map_err(io_error)?;
        let found = String::from_utf8_lossy(&found);
        if !found.is_empty() && found.trim() != FORMAT.trim() {
            return Err(Error::UnknownFormat { found: found.trim().to_owned() });
        }
        create_private_dir(&dir.join("streams"))?;
        let (established, run) = (!found.is_empty(), Uuid::new_v4().as_u64_pair().0);
        Ok(Self { dir, format, established, run, uploads: AtomicU64::new(0) })
    }

    /// Makes the database with `create` if this is a new store. It appears whole or not at all.
    pub(super) fn establish(
        &self,
        create: impl FnOnce(File) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if !self.database().try_exists().map_err(io_error)? {
            if self.established || fs::read_dir(self.streams()).map_err(io_error)?.next().is_some()
            {
                return Err(Error::damaged("the folder has lost its data.redb"));
            }
            let draft = self.dir.join("data.redb.new");
            create(private_file().create(true).truncate(true).open(&draft).map_err(io_error)?)?;
            fs::rename(draft, self.database()).map_err(io_error)?;
        }
        if !self.established {
            sync_dir(&self.dir)?;
            self.dir.parent().map(sync_dir);
            (&self.format).write_all(FORMAT.as_bytes()).map_err(io_error)?;
            self.format.sync_all().map_err(io_error)?;
        }
        Ok(())
    }

    pub(super) fn release(&self) -> Result<(), Error> {
        self.format.unlock().map_err(io_error)
    }

    pub(super) fn database(&self) -> PathBuf {
        self.dir.join("data.redb")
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
fn lock(file: &File) -> Result<(), Error> {
    for _ in 0..25 {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(20)),
            Err(TryLockError::Error(error)) => return Err(io_error(error)),
        }
    }
    Err(Error::InUse)
}

fn create_private_dir(dir: &Path) -> Result<(), Error> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir).map_err(io_error)
}

fn private_file() -> fs::OpenOptions {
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
