//! Writing a stream as objects of one size.
//!
//! Each is a plain put. A multipart upload that a crash has cut short cannot be listed, so nothing
//! could ever reclaim it.

use std::{
    collections::VecDeque,
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use futures_util::{TryStreamExt, future::try_join_all};
use object_store::{ObjectStoreExt, PutPayloadMut};
use tokio::runtime::Handle;

use super::{
    bucket::{Bucket, Renewal},
    ledger::Flag,
    pointer::{Name, Pointer},
};
use crate::{
    protocol::{ByteStream, Error, Guard},
    sync::{Detached, Progress, detach},
};

const PUTS_IN_FLIGHT: usize = 4;
/// Smaller chunks are copied together, since each may keep a far larger buffer alive.
const MIN_CHUNK: usize = 64 << 10;

/// The objects of an upload. They are deleted when this is dropped, unless an entry may name them.
pub(super) struct Upload {
    bucket: Arc<Bucket>,
    name: Name,
    objects: AtomicU64,
    /// How many writes of the pointer were sent, and are not known to have been refused.
    commits: AtomicU64,
}

impl Upload {
    pub(super) async fn write(
        bucket: &Arc<Bucket>,
        mut body: ByteStream,
    ) -> Result<(Pointer, Arc<Self>), Error> {
        let (name, object_size) = (bucket.ledger.new_name().await?, bucket.settings.object_size);
        let (objects, commits, renewal) = (0.into(), 0.into(), Renewal::new(bucket));
        let upload = Arc::new(Self { bucket: Arc::clone(bucket), name, objects, commits });
        bucket.ledger.raise(Flag::Upload(name), bucket.settings.grace, Guard::Always).await?;

        let empty = || PutPayloadMut::new().with_block_size(MIN_CHUNK);
        let (mut size, mut object, mut puts) = (0, empty(), VecDeque::new());
        while let Some(mut chunk) = body.try_next().await? {
            while !chunk.is_empty() {
                if renewal.is_due(bucket) {
                    upload.renew().await?;
                }
                let room = (object_size - size % object_size) as usize;
                let piece = chunk.split_to(chunk.len().min(room));
                size += piece.len() as u64;
                match piece.len() {
                    ..MIN_CHUNK => object.extend_from_slice(&piece),
                    _ => object.push(piece),
                }
                if size % object_size == 0 {
                    if puts.len() == PUTS_IN_FLIGHT
                        && let Some(oldest) = puts.pop_front()
                    {
                        oldest.await?;
                    }
                    puts.push_back(upload.put(mem::replace(&mut object, empty())));
                }
            }
        }
        puts.extend((!object.is_empty()).then(|| upload.put(object)));
        try_join_all(puts).await?;
        Ok((Pointer { name, size, object_size }, upload))
    }

    /// A put runs to its end and keeps the upload alive, so that it cannot land after the clean-up.
    fn put(self: &Arc<Self>, object: PutPayloadMut) -> Detached<()> {
        let (upload, path) =
            (Arc::clone(self), self.name.object(self.objects.fetch_add(1, SeqCst)));
        detach(Progress::committed(), async move {
            let put = upload.bucket.settings.objects.put(&path, object.freeze());
            put.await.map(drop).map_err(Error::store)
        })
    }

    /// Fails if the flag has lapsed, since some objects may have been reclaimed by then.
    async fn renew(&self) -> Result<(), Error> {
        let Bucket { ledger, settings, .. } = &*self.bucket;
        let renewed = ledger.raise(Flag::Upload(self.name), settings.grace, Guard::Present).await?;
        renewed
            .then_some(())
            .ok_or_else(|| Error::store("an upload stalled for longer than the grace"))
    }

    /// Call it before sending a write of the pointer.
    pub(super) async fn begin_commit(&self) -> Result<(), Error> {
        self.renew().await?;
        self.commits.fetch_add(1, SeqCst);
        Ok(())
    }

    pub(super) fn commit_was_refused(&self) {
        self.commits.fetch_sub(1, SeqCst);
    }
}

/// If this fails, the objects are reclaimed like those of a crash.
impl Drop for Upload {
    fn drop(&mut self) {
        if let (0, Ok(runtime)) = (*self.commits.get_mut(), Handle::try_current()) {
            let (bucket, name) = (Arc::clone(&self.bucket), self.name);
            let indexes = (0..*self.objects.get_mut()).collect();
            runtime.spawn(async move {
                bucket.delete(name, indexes).await?;
                bucket.ledger.lower(Flag::Upload(name)).await
            });
        }
    }
}
