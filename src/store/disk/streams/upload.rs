//! Writing a stream's file, in constant memory.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{TryStreamExt, future::try_join};

use super::{
    blocks::BlockWriter,
    file::{OpenFile, Release, StreamFile},
};
use crate::{
    protocol::{ByteStream, Error, Value},
    store::disk::{
        database::Database,
        files::{blocking, sync_dir},
        record::FileRef,
    },
};

/// How much is gathered for one trip to a blocking thread.
const BATCH_BYTES: usize = 2 << 20;
const BATCH_CHUNKS: usize = 512;

/// Each file is durable once its call returns. It is removed again when the value that stands for
/// it is dropped, unless an entry has come to use it.
pub(in crate::store::disk) struct Uploader {
    pub(in crate::store::disk) database: Arc<Database>,
    pub(in crate::store::disk) release: Release,
}

impl Uploader {
    pub(in crate::store::disk) async fn upload(self, body: ByteStream) -> Result<Value, Error> {
        self.write_file(body, false).await
    }

    /// Puts a plain value into a file. It comes back as bytes once it is stored.
    pub(in crate::store::disk) async fn spill(self, bytes: Bytes) -> Result<Value, Error> {
        self.write_file(bytes.into(), true).await
    }

    async fn write_file(self, mut body: ByteStream, is_plain_value: bool) -> Result<Value, Error> {
        let database = Arc::clone(&self.database);
        let (id, mut file) = blocking(move || {
            self.database.tree.ensure_open()?;
            let (id, file) = self.database.folder.create_stream()?;
            Ok((id, OpenFile::new(file, &self.release, Some(id))))
        })
        .await?;

        let mut blocks = BlockWriter::new(id);
        let mut batch = gather(&mut body).await?;
        while !batch.is_empty() {
            let write = blocking(move || {
                file.with(|file| batch.iter().try_for_each(|chunk| blocks.write(file, chunk)))?;
                Ok((file, blocks))
            });
            ((file, blocks), batch) = try_join(write, gather(&mut body)).await?;
        }

        blocking(move || {
            let size = file.with(|file| blocks.finish(file))?;
            sync_dir(&database.folder.streams())?;
            let file_ref = FileRef { id, size, whole_checksum: None, is_plain_value };
            Ok(StreamFile { file_ref, file: Some(file) }.into_stream())
        })
        .await
    }
}

/// Empty at the end of the body.
async fn gather(body: &mut ByteStream) -> Result<Vec<Bytes>, Error> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES
        && batch.len() < BATCH_CHUNKS
        && let Some(chunk) = body.try_next().await?
    {
        bytes += chunk.len();
        batch.push(chunk);
    }
    Ok(batch)
}
