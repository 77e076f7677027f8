//! The database as the [`Archive`] of an event log.

use std::{collections::BTreeSet, sync::Arc};

use ahash::HashMap;
use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use redb::{ReadOnlyTable, ReadTransaction, ReadableTable};
use uuid::Uuid;

use super::{
    changes::{LogChange, drops_first},
    record::{EventRecord, ack_key},
};
use crate::{
    events::{Archive, EventLog, Group, Logged, Trim},
    protocol::{Error, Events, Key, Lapse},
    store::disk::{
        database::{Database, blocking},
        failure::Failure,
        folder::Folder,
        record::Body,
        schema::{ACKS, EVENTS, GROUPS, LOG},
        streams::read_whole,
        transaction::Change,
        writer::Writer,
    },
};

const MAX_PAGE_BYTES: usize = 4 << 20;

/// Reads the log's state. It blocks.
pub(in crate::store::disk) fn open(
    database: &Arc<Database>,
    writer: &Writer,
) -> Result<EventLog, Error> {
    database.read(|transaction| {
        let log = transaction.open_table(LOG)?;
        let field = |name: &str| log.get(name).map(|value| value.map(|value| value.value()));
        let default = Events::off();
        let settings = Events {
            shadow_copies: field("shadow_copies")? != Some(0),
            retention: field("retention")?.unwrap_or(default.retention),
            capacity: field("capacity")?.unwrap_or(default.capacity),
            ..default
        };
        let id = field("id")?.unwrap_or_else(|| Uuid::new_v4().as_u64_pair().0);
        let next = field("next")?.unwrap_or(0);
        database.head.send_modify(|head| head.next = next);
        let archive = DiskArchive { database: Arc::clone(database), writer: writer.clone(), id };
        let groups = read_groups(transaction)?;
        Ok(EventLog::new(Arc::new(archive), database.head.clone(), id, settings, groups))
    })
}

fn read_groups(transaction: &ReadTransaction) -> Result<HashMap<Key, Group>, Failure> {
    let (mut found, acks) = (HashMap::default(), transaction.open_table(ACKS)?);
    for row in transaction.open_table(GROUPS)?.iter()? {
        let (name, floor) = row?;
        let (name, floor) = (Key::new(name.value()), floor.value());
        let mut acked = BTreeSet::new();
        for ack in
            acks.range(ack_key(&name, floor).as_slice()..ack_key(&name, u64::MAX).as_slice())?
        {
            acked.extend(ack?.0.value().last_chunk().copied().map(u64::from_be_bytes));
        }
        found.insert(name, Group::new(floor, acked));
    }
    Ok(found)
}

fn load(folder: &Folder, number: u64, stored: &[u8]) -> Result<Logged, Error> {
    let event = EventRecord::decode(stored).ok_or(Error::damaged("an event fails its checksum"))?;
    let value = event.value.map(|value| match value {
        Body::Raw(bytes) | Body::Bytes(bytes) => Ok(Bytes::copy_from_slice(bytes)),
        Body::Stream(file) => read_whole(folder, file),
    });
    let lapse =
        Lapse { key: Key::new(event.key), deadline: event.deadline, value: value.transpose()? };
    Ok(Logged { number, at: event.at, lapse })
}

struct DiskArchive {
    database: Arc<Database>,
    writer: Writer,
    id: u64,
}

impl DiskArchive {
    fn change(&self, change: LogChange) -> BoxFuture<'static, Result<(), Error>> {
        self.writer.apply(Change::Log(change)).map_ok(drop).boxed()
    }

    async fn with_events<T: Send + 'static>(
        &self,
        read: impl Fn(ReadOnlyTable<u64, &'static [u8]>) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Error> {
        let database = Arc::clone(&self.database);
        blocking(move || database.read(|transaction| read(transaction.open_table(EVENTS)?))).await
    }
}

impl Archive for DiskArchive {
    /// A damaged event is passed over, so its readers are told that they lost it.
    fn read(&self, from: u64, limit: usize) -> BoxFuture<'_, Result<Vec<Logged>, Error>> {
        let database = Arc::clone(&self.database);
        self.with_events(move |events| {
            let (mut page, mut bytes) = (Vec::<Logged>::new(), 0);
            for row in events.range(from..)? {
                let (number, stored) = row?;
                let number = number.value();
                if page.last().is_some_and(|last| last.number + 1 != number) {
                    break;
                }
                let logged = match load(&database.folder, number, stored.value()) {
                    Err(Error::Damaged { .. }) => continue,
                    logged => logged?,
                };
                bytes += logged.size();
                page.push(logged);
                if page.len() == limit || bytes > MAX_PAGE_BYTES {
                    break;
                }
            }
            Ok(page)
        })
        .boxed()
    }

    fn first(&self) -> BoxFuture<'_, Result<u64, Error>> {
        let next = self.database.head.borrow().next;
        self.with_events(move |events| Ok(events.first()?.map_or(next, |first| first.0.value())))
            .boxed()
    }

    fn trim(&self, trim: Trim) -> BoxFuture<'_, Result<(), Error>> {
        async move {
            loop {
                let probe = trim.clone();
                if !self.with_events(move |events| drops_first(&events, &probe)).await? {
                    return Ok(());
                }
                self.change(LogChange::Trim(trim.clone())).await?;
            }
        }
        .boxed()
    }

    fn save_settings(&self, settings: Events) -> BoxFuture<'_, Result<(), Error>> {
        self.change(LogChange::Settings { id: self.id, settings })
    }

    fn save_group(
        &self,
        name: Key,
        floor: u64,
        acked: Option<u64>,
    ) -> BoxFuture<'_, Result<(), Error>> {
        self.change(LogChange::Group { name, floor, acked })
    }
}
