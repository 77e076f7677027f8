//! Writing a stream's file, in constant memory.

use std::{io::Write, sync::Arc};

use bytes::Bytes;
use crc32fast::Hasher;
use futures_util::{TryStreamExt, future::try_join};

use super::{
    Disk,
    database::blocking,
    download::{OpenFile, StreamFile},
    folder::sync_dir,
    record::StreamRef,
};
use crate::protocol::{ByteStream, Error, Value};

/// How much is gathered for one trip to a blocking thread.
const BATCH_BYTES: usize = 2 << 20;
const BATCH_CHUNKS: usize = 512;

impl Disk {
    /// The file is durable once this returns, and is removed again unless an entry comes to use it.
    pub(super) async fn upload(self, mut body: ByteStream) -> Result<Value, Error> {
        let store = Arc::clone(&self.0);
        let (id, mut file) = blocking(move || {
            store.database.ensure_open()?;
            let (id, file) = store.database.folder.create_stream()?;
            Ok((id, OpenFile::new(&store, file, Some(id))))
        })
        .await?;

        let (mut size, mut checksum) = (0, Hasher::new());
        let mut batch = gather(&mut body, &mut size, &mut checksum).await?;
        while !batch.is_empty() {
            let write = blocking(move || {
                file.with(|file| batch.iter().try_for_each(|chunk| file.write_all(chunk)))?;
                Ok(file)
            });
            (file, batch) = try_join(write, gather(&mut body, &mut size, &mut checksum)).await?;
        }

        blocking(move || {
            file.with(|file| file.sync_data())?;
            sync_dir(&self.0.database.folder.streams())?;
            let stream = StreamRef { id, size, checksum: checksum.finalize() };
            Ok(Value::stream(Arc::new(StreamFile { stream, file: Some(file) }), None))
        })
        .await
    }
}

/// Empty at the end of the body.
async fn gather(
    body: &mut ByteStream,
    size: &mut u64,
    checksum: &mut Hasher,
) -> Result<Vec<Bytes>, Error> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES
        && batch.len() < BATCH_CHUNKS
        && let Some(chunk) = body.try_next().await?
    {
        checksum.update(&chunk);
        bytes += chunk.len();
        batch.push(chunk);
    }
    *size += bytes as u64;
    Ok(batch)
}
