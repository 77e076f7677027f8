//! An open store: which thread answers each request.

use std::{future::ready, path::Path, sync::Arc};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use super::{
    change::{Change, body_of},
    committer::Committer,
    database::Database,
    files::blocking,
    folder::Folder,
    migration, opening,
    read_queue::ReadQueue,
    reader::Reader,
    record::{Body, Record},
    streams::{Release, Uploader},
    writer::Writer,
};
use crate::protocol::{
    Attributes, Commit, Error, Guard, Key, Lifespan, Limit, LogOp, LogReply, MAX_VALUE_LEN,
    Payload, Response, Snapshot, Value,
};

/// A larger value goes into a file. As a row it would be written again whenever tables are merged.
const MAX_INLINE_LEN: u64 = 512 << 10;

pub(super) type Answer = BoxFuture<'static, Result<Response, Error>>;

/// The folder closes when this is dropped.
pub(super) struct Open {
    pub(super) database: Arc<Database>,
    pub(super) writer: Writer,
    reader: Reader,
    reads: ReadQueue,
}

impl Open {
    /// Opens the folder. This call blocks.
    pub(super) fn new(dir: &Path, cache: u64) -> Result<Self, Error> {
        let folder = Folder::claim(dir)?;
        opening::establish(&folder)?;
        let (database, engine) = Database::open(folder, cache)?;
        let database = Arc::new(database);
        let writer = Writer::start(Committer::new(Arc::clone(&database), engine)?)?;
        migration::remove_old_database(&database.folder);
        let closer = writer.clone();
        let release: Release = Arc::new(move |file, upload| closer.release(file, upload));
        let reader = Reader { database: Arc::clone(&database), release };
        Ok(Self { database, writer, reader, reads: ReadQueue::default() })
    }

    pub(super) fn get(self: &Arc<Self>, key: Key) -> Answer {
        match self.database.hot.get(&key) {
            Some(value) => ready(Ok(Response::Value(value))).boxed(),
            None => self.read_files(move |reader| reader.value(&key).map(Response::found)),
        }
    }

    pub(super) fn has(self: &Arc<Self>, key: Key) -> Answer {
        self.read_files(move |reader| {
            Ok(reader.attributes_alone(&key)?.map_or(Response::Missing, |_| Response::Present))
        })
    }

    pub(super) fn read(self: &Arc<Self>, keys: Vec<Key>, payloads: bool) -> Answer {
        let snapshot = |found| Response::Snapshot(Snapshot { found, now: None });
        if let Some(found) = keys.iter().map(|key| self.reader.cached(key)).collect() {
            return ready(Ok(snapshot(found))).boxed();
        }
        self.read_files(move |reader| {
            let found = keys.iter().map(|key| reader.found(key, payloads));
            found.collect::<Result<_, _>>().map(snapshot)
        })
    }

    fn read_files(
        self: &Arc<Self>,
        read: impl FnOnce(&Reader) -> Result<Response, Error> + Send + 'static,
    ) -> Answer {
        let open = Arc::clone(self);
        self.reads.clone().run(move || read(&open.reader)).boxed()
    }

    pub(super) fn commit(self: &Arc<Self>, mut commit: Box<Commit>) -> Answer {
        let is_large = |payload: &Payload| matches!(payload, Payload::New(value) if !value.is_stream() && value.size() > MAX_INLINE_LEN);
        if !commit.puts.iter().any(|put| is_large(&put.payload)) {
            return self.change(Change::Commit(commit));
        }
        let open = Arc::clone(self);
        async move {
            for put in commit.puts.iter_mut().filter(|put| is_large(&put.payload)) {
                if let Payload::New(value) = &mut put.payload {
                    *value = open.uploader().spill(value.clone().into_bytes()?).await?;
                }
            }
            open.change(Change::Commit(commit)).await
        }
        .boxed()
    }

    /// A `Set`, which comes through no layer, or through one that takes this for a plain store.
    pub(super) fn set(
        self: &Arc<Self>,
        key: Key,
        value: Value,
        guard: Guard,
    ) -> Result<Answer, Error> {
        let mut record = if value.is_stream() || value.lifespan().is_some() {
            let (payload, attributes) = value.clone().open();
            let attributes = attributes.unwrap_or(Attributes::new(Lifespan::FOREVER));
            Record::with_fresh_version(attributes, body_of(payload)?)
        } else {
            Limit::Value.check(value.size(), MAX_VALUE_LEN)?;
            Record::of_bare_bytes(value.clone().into_bytes()?)?
        };
        let large = match &record.body {
            Body::Bytes(bytes) if bytes.len() as u64 > MAX_INLINE_LEN => bytes.clone(),
            Body::Bytes(_) | Body::Enveloped(_) | Body::File(_) => {
                // `value` keeps an upload's file until the change is in the queue.
                return Ok(self.change(Change::Guarded { key, record: Some(record), guard }));
            }
        };
        let open = Arc::clone(self);
        Ok(async move {
            let file = open.uploader().spill(large).await?;
            record.body = body_of(file.clone())?;
            open.change(Change::Guarded { key, record: Some(record), guard }).await
        }
        .boxed())
    }

    pub(super) fn change(&self, change: Change) -> Answer {
        self.writer.apply(change).map_ok(Response::written).boxed()
    }

    pub(super) fn uploader(&self) -> Uploader {
        Uploader { database: Arc::clone(&self.database), release: Arc::clone(&self.reader.release) }
    }

    pub(super) fn log(self: &Arc<Self>, op: Box<LogOp>) -> Answer {
        let group = match &*op {
            // As a change, it shares its sync with others.
            LogOp::Ack { group, number } => {
                let ack = self.writer.apply(Change::Ack { group: group.clone(), number: *number });
                return ack.map_ok(|_| LogReply::Done.into()).boxed();
            }
            LogOp::Lease(request) => Some(request.group.clone()),
            _ => None,
        };
        let (answer, open) = (self.writer.log(op), Arc::clone(self));
        async move {
            let (mut reply, unread) = answer.await?;
            if unread.is_empty() {
                return Ok(reply.into());
            }
            blocking(move || {
                let lost = unread.fill_in(&mut reply, &open.database.folder)?;
                if let Some((group, number)) = group.zip(lost) {
                    drop(open.writer.apply(Change::Ack { group, number }));
                }
                Ok(reply.into())
            })
            .await
        }
        .boxed()
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        drop(self.writer.close());
    }
}
