//! A stream's file, and reading it.

use std::{fs::File, io, ops::Range, sync::Arc};

use bytes::Bytes;
use futures_util::stream;
use parking_lot::Mutex;

use super::blocks::BlockReader;
use crate::{
    protocol::{Blob, ByteStream, Error, Value},
    store::disk::{
        failure::io_error,
        files::{blocking, if_present},
        folder::Folder,
        record::FileRef,
    },
};

/// Hands a file to the writer's thread to close, with its id if it has to go unless an entry uses it.
pub(in crate::store::disk) type Release = Arc<dyn Fn(File, Option<u128>) + Send + Sync>;

pub(in crate::store::disk) struct StreamFile {
    pub(in crate::store::disk) file_ref: FileRef,
    /// `None` if the file is gone.
    pub(super) file: Option<OpenFile>,
}

/// Closing a large file that was deleted blocks, so that is left to the writer. Any other closes at
/// once: behind a slow commit, those of all reads would add up to the process's limit.
pub(super) struct OpenFile {
    file: Mutex<Option<File>>,
    release: Release,
    /// Its id, if it is an upload.
    upload: Option<u128>,
}

impl OpenFile {
    pub(super) fn new(file: File, release: &Release, upload: Option<u128>) -> Self {
        Self { file: Mutex::new(Some(file)), release: Arc::clone(release), upload }
    }

    pub(super) fn with<T>(
        &self,
        work: impl FnOnce(&mut File) -> io::Result<T>,
    ) -> Result<T, Error> {
        work(self.file.lock().as_mut().ok_or(Error::Closed)?).map_err(io_error)
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        if let Some(file) = self.file.get_mut().take()
            && (self.upload.is_some() || is_deleted(&file))
        {
            (self.release)(file, self.upload);
        }
    }
}

#[cfg(unix)]
fn is_deleted(file: &File) -> bool {
    use std::os::unix::fs::MetadataExt;
    file.metadata().is_ok_and(|file| file.nlink() == 0)
}

#[cfg(not(unix))]
fn is_deleted(_: &File) -> bool {
    false
}

impl StreamFile {
    pub(in crate::store::disk) fn open(
        folder: &Folder,
        file_ref: FileRef,
        release: &Release,
    ) -> Result<Self, Error> {
        let file = if_present(File::open(folder.stream(file_ref.id)))?;
        Ok(Self { file_ref, file: file.map(|file| OpenFile::new(file, release, None)) })
    }

    /// A value that can be compared, but not read.
    pub(in crate::store::disk) fn placeholder(file_ref: FileRef) -> Value {
        Self { file_ref, file: None }.into_stream()
    }

    pub(in crate::store::disk) fn exists(&self) -> bool {
        self.file.is_some()
    }

    /// The payload as it was stored: the bytes of a plain value, or else a stream. It blocks.
    pub(in crate::store::disk) fn into_payload(self) -> Result<Value, Error> {
        if !self.file_ref.is_plain_value {
            return Ok(self.into_stream());
        }
        self.read(&mut BlockReader::new(self.file_ref, 0..self.file_ref.size), u64::MAX)
            .map(Value::from)
    }

    pub(in crate::store::disk) fn into_stream(self) -> Value {
        Value::stream(Arc::new(self), None)
    }

    fn read(&self, reader: &mut BlockReader, max: u64) -> Result<Bytes, Error> {
        self.file.as_ref().ok_or_else(missing)?.with(|file| reader.read(file, max))
    }
}

/// It blocks.
pub(in crate::store::disk) fn read_whole(
    folder: &Folder,
    file_ref: FileRef,
) -> Result<Bytes, Error> {
    let mut file = if_present(File::open(folder.stream(file_ref.id)))?.ok_or_else(missing)?;
    BlockReader::new(file_ref, 0..file_ref.size).read(&mut file, u64::MAX).map_err(io_error)
}

fn missing() -> Error {
    Error::damaged("a stream's file is missing")
}

impl Blob for StreamFile {
    fn id(&self) -> u128 {
        self.file_ref.id
    }

    fn size(&self) -> u64 {
        self.file_ref.size
    }

    fn open(self: Arc<Self>) -> ByteStream {
        let size = self.size();
        self.open_range(0..size)
    }

    fn open_range(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        let reader = BlockReader::new(self.file_ref, range);
        ByteStream::new(stream::try_unfold((self, reader), |(this, mut reader)| async move {
            if reader.is_at_end() {
                return Ok(None);
            }
            blocking(move || {
                Ok(Some((this.read(&mut reader, BlockReader::CHUNK)?, (this, reader))))
            })
            .await
        }))
    }
}
