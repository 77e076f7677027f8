//! A stream's file, and reading it.

use std::{
    fs::File,
    io::{ErrorKind, Read, Seek, SeekFrom},
    sync::Arc,
};

use bytes::Bytes;
use crc32fast::Hasher;
use futures_util::stream;
use parking_lot::Mutex;

use super::{Open, database::blocking, folder::io_error, record::StreamRef, writer::Writer};
use crate::protocol::{Blob, ByteStream, Error, Lifespan, Value};

const CHUNK: u64 = 512 << 10;

pub(super) struct StreamFile {
    pub(super) stream: StreamRef,
    /// `None` if the file is gone.
    pub(super) file: Option<OpenFile>,
}

/// Leaves closing to the writer, since closing a large file that was deleted blocks.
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
        work: impl FnOnce(&mut File) -> std::io::Result<T>,
    ) -> Result<T, Error> {
        work(self.file.lock().as_mut().ok_or(Error::Closed)?).map_err(io_error)
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        if let Some(file) = self.file.get_mut().take() {
            self.writer.release(file, self.upload);
        }
    }
}

impl StreamFile {
    pub(super) fn open(store: &Open, stream: StreamRef) -> Result<Self, Error> {
        let file = match File::open(store.database.folder.stream(stream.id)) {
            Ok(file) => Some(OpenFile::new(store, file, None)),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(io_error(error)),
        };
        Ok(Self { stream, file })
    }

    /// A value that can be compared, but not read.
    pub(super) fn placeholder(stream: StreamRef, lifespan: Lifespan) -> Value {
        Value::stream(Arc::new(Self { stream, file: None }), Some(lifespan))
    }

    pub(super) fn exists(&self) -> bool {
        self.file.is_some()
    }

    /// The last chunk is given only if the checksum of the whole is right.
    fn read_chunk(&self, offset: u64, checksum: &mut Hasher) -> Result<Bytes, Error> {
        let file = self.file.as_ref().ok_or(Error::damaged("a stream's file is missing"))?;
        let len = CHUNK.min(self.stream.size - offset);
        let mut chunk = Vec::with_capacity(len as usize);
        file.with(|file| {
            file.seek(SeekFrom::Start(offset))?;
            file.take(len).read_to_end(&mut chunk)
        })?;
        checksum.update(&chunk);
        let is_last = offset + len == self.stream.size;
        if (chunk.len() as u64) < len
            || (is_last && checksum.clone().finalize() != self.stream.checksum)
        {
            return Err(Error::damaged("a stream's file fails its checksum"));
        }
        Ok(chunk.into())
    }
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
