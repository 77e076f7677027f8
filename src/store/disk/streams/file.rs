//! A stream's file, and reading it.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Seek, SeekFrom},
    sync::Arc,
};

use bytes::Bytes;
use crc32fast::Hasher;
use futures_util::stream;
use parking_lot::Mutex;

use crate::{
    protocol::{Blob, ByteStream, Error, Lifespan, Value},
    store::disk::{
        Open, database::blocking, failure::io_error, folder::Folder, record::StreamRef,
        writer::Writer,
    },
};

const CHUNK: u64 = 512 << 10;

pub(in crate::store::disk) struct StreamFile {
    pub(in crate::store::disk) stream: StreamRef,
    /// `None` if the file is gone.
    pub(super) file: Option<OpenFile>,
}

/// Closing a large file that was deleted blocks, so that is left to the writer. Any other closes at
/// once: behind a slow commit, those of all reads would add up to the process's limit.
pub(super) struct OpenFile {
    file: Mutex<Option<File>>,
    writer: Writer,
    /// Its id, if it has to go unless an entry uses it by then.
    upload: Option<u128>,
}

impl OpenFile {
    pub(super) fn new(store: &Open, file: File, upload: Option<u128>) -> Self {
        Self { file: Mutex::new(Some(file)), writer: store.writer.clone(), upload }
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
            self.writer.release(file, self.upload);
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
    pub(in crate::store::disk) fn open(store: &Open, stream: StreamRef) -> Result<Self, Error> {
        let file = open(&store.database.folder, stream)?;
        let file = file.map(|file| OpenFile::new(store, file, None));
        Ok(Self { stream, file })
    }

    /// A value that can be compared, but not read.
    pub(in crate::store::disk) fn placeholder(stream: StreamRef, lifespan: Lifespan) -> Value {
        Value::stream(Arc::new(Self { stream, file: None }), Some(lifespan))
    }

    pub(in crate::store::disk) fn exists(&self) -> bool {
        self.file.is_some()
    }

    fn read_chunk(&self, offset: u64, checksum: &mut Hasher) -> Result<Bytes, Error> {
        let file = self.file.as_ref().ok_or_else(missing)?;
        let len = CHUNK.min(self.stream.size - offset);
        file.with(|file| read_part(file, self.stream, offset, len, checksum))
    }
}

/// It blocks.
pub(in crate::store::disk) fn read_whole(
    folder: &Folder,
    stream: StreamRef,
) -> Result<Bytes, Error> {
    let mut file = open(folder, stream)?.ok_or_else(missing)?;
    read_part(&mut file, stream, 0, stream.size, &mut Hasher::new()).map_err(io_error)
}

fn open(folder: &Folder, stream: StreamRef) -> Result<Option<File>, Error> {
    match File::open(folder.stream(stream.id)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => file.map(Some).map_err(io_error),
    }
}

fn missing() -> Error {
    Error::damaged("a stream's file is missing")
}

/// The last part is given only if the checksum of the whole is right.
fn read_part(
    file: &mut File,
    stream: StreamRef,
    offset: u64,
    len: u64,
    checksum: &mut Hasher,
) -> io::Result<Bytes> {
    let mut part = Vec::with_capacity(len as usize);
    file.seek(SeekFrom::Start(offset))?;
    file.take(len).read_to_end(&mut part)?;
    checksum.update(&part);
    let is_last = offset + len == stream.size;
    if (part.len() as u64) < len || (is_last && checksum.clone().finalize() != stream.checksum) {
        return Err(io::Error::new(ErrorKind::InvalidData, "a stream's file fails its checksum"));
    }
    Ok(part.into())
}

impl Blob for StreamFile {
    fn id(&self) -> u128 {
        self.stream.id
    }

    fn size(&self) -> u64 {
        self.stream.size
    }

    fn open(self: Arc<Self>) -> ByteStream {
        ByteStream::new(stream::try_unfold(
            (self, 0, Hasher::new()),
            |(this, offset, mut checksum)| async move {
                if offset >= this.stream.size {
                    return Ok(None);
                }
                blocking(move || {
                    let chunk = this.read_chunk(offset, &mut checksum)?;
                    Ok(Some((chunk, (this, offset + CHUNK, checksum))))
                })
                .await
            },
        ))
    }
}
