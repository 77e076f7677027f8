//! Writing a stream's file, in constant memory.

use std::{io::Write, sync::Arc};

use bytes::Bytes;
use crc32fast::Hasher;
use futures_util::{TryStreamExt, future::try_join, stream};

use super::file::{OpenFile, StreamFile};
use crate::{
    protocol::{ByteStream, Error, Lifespan, Value},
    store::disk::{Disk, database::blocking, folder::sync_dir, record::StreamRef},
};

/// How much is gathered for one trip to a blocking thread.
const BATCH_BYTES: usize = 2 << 20;
const BATCH_CHUNKS: usize = 512;

impl Disk {
    pub(in crate::store::disk) async fn upload(self, body: ByteStream) -> Result<Value, Error> {
        Ok(Value::stream(Arc::new(self.write_file(body).await?), None))
    }

    /// Turns a plain value into a stream.
    pub(in crate::store::disk) async fn spill(
        self,
        value: Value,
        lifespan: Lifespan,
    ) -> Result<Value, Error> {
        let bytes = value.open().payload.into_bytes()?;
        // In slices, since each is checksummed on an async worker.
        let slices = (0..bytes.len())
            .step_by(BATCH_BYTES)
            .map(move |at| Ok::<_, Error>(bytes.slice(at..bytes.len().min(at + BATCH_BYTES))));
        let mut file = self.write_file(ByteStream::new(stream::iter(slices))).await?;
        file.stream.is_plain_value = true;
        Ok(Value::stream(Arc::new(file), Some(lifespan)))
    }

    /// The file is durable once this returns, and is removed again unless an entry comes to use it.
    async fn write_file(self, mut body: ByteStream) -> Result<StreamFile, Error> {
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
            let stream =
                StreamRef { id, size, checksum: checksum.finalize(), is_plain_value: false };
            Ok(StreamFile { stream, file: Some(file) })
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
