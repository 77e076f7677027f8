//! The event log in the database. Its tables appear when events are first turned on.

use std::{collections::BTreeSet, sync::Arc};

use ahash::HashMap;
use futures_core::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use redb::{
    ReadOnlyTable, ReadTransaction, ReadableTable, TableDefinition, TableError, WriteTransaction,
};
use uuid::Uuid;

use super::{
    database::{Database, Failure, blocking},
    event_record::{decode_event, encode_event, logged_at},
    transaction::Change,
    writer::Writer,
};
use crate::{
    events::{Archive, EventLog, Group, Logged, Trim},
    protocol::{Error, Events, Key, Report},
};

/// An event's number, to the event.
const EVENTS: TableDefinition<u64, &[u8]> = TableDefinition::new("events");
/// The log's id, its settings and the number of its next event, by name.
const LOG: TableDefinition<&str, u64> = TableDefinition::new("log");
/// A group's name, to the first event that it still needs.
const GROUPS: TableDefinition<&[u8], u64> = TableDefinition::new("groups");
/// The events from there on that a group has acknowledged.
const ACKS: TableDefinition<&[u8], ()> = TableDefinition::new("acks");

/// The most events that one commit trims.
const TRIM_SLICE: usize = 10_000;
const MAX_PAGE_BYTES: usize = 4 << 20;

pub(super) enum LogChange {
    Settings { id: u64, settings: Events },
    Group { name: Key, floor: u64, acked: Option<u64> },
    Trim(Trim),
}

impl LogChange {
    /// Says whether it changed anything.
    pub(super) fn apply(&self, transaction: &WriteTransaction) -> Result<bool, Failure> {
        match self {
            Self::Settings { id, settings: Events { shadow_copies, retention, capacity, .. } } => {
                let (mut log, mut changed) = (transaction.open_table(LOG)?, false);
                let fields = [
                    ("id", *id),
                    ("shadow_copies", (*shadow_copies).into()),
                    ("retention", *retention),
                    ("capacity", *capacity),
                ];
                for (name, value) in fields {
                    changed |= log.insert(name, value)?.is_none_or(|old| old.value() != value);
                }
                Ok(changed)
            }
            Self::Group { name, floor, acked } => save_group(transaction, name, *floor, *acked),
            Self::Trim(trim) => {
                let mut events = transaction.open_table(EVENTS)?;
                let mut dropped = 0;
                while dropped < TRIM_SLICE && drops_first(&events, trim)? {
                    events.pop_first()?;
                    dropped += 1;
                }
                // A group that has passed over other keyspaces' events must not miss them after a restart.
                for (name, floor) in &trim.floors {
                    save_group(transaction, name, *floor, None)?;
                }
                Ok(dropped > 0)
            }
        }
    }
}

/// Gives the number of the next event.
pub(super) fn append(transaction: &WriteTransaction, report: &Report) -> Result<u64, Failure> {
    let mut log = transaction.open_table(LOG)?;
    let number = log.get("next")?.map_or(0, |next| next.value());
    log.insert("next", number + 1)?;
    transaction.open_table(EVENTS)?.insert(number, encode_event(report).as_slice())?;
    Ok(number + 1)
}

fn drops_first(
    events: &impl ReadableTable<u64, &'static [u8]>,
    trim: &Trim,
) -> Result<bool, Failure> {
    Ok(events.first()?.is_some_and(|(number, stored)| {
        logged_at(stored.value())
            .is_none_or(|at| trim.drops(number.value(), at, Events::LINGER_MILLIS))
    }))
}

fn save_group(
    transaction: &WriteTransaction,
    name: &Key,
    floor: u64,
    acked: Option<u64>,
) -> Result<bool, Failure> {
    let (mut groups, mut acks) = (transaction.open_table(GROUPS)?, transaction.open_table(ACKS)?);
    let stored = groups.get(name.as_bytes())?.map(|floor| floor.value());
    let floor = floor.max(stored.unwrap_or(0));
    groups.insert(name.as_bytes(), floor)?;
    acks.retain_in(ack_key(name, 0).as_slice()..ack_key(name, floor).as_slice(), |_, ()| false)?;
    if let Some(number) = acked.filter(|&number| number >= floor) {
        acks.insert(ack_key(name, number).as_slice(), ())?;
    }
    Ok(acked.is_some() || stored != Some(floor))
}

fn ack_key(name: &[u8], number: u64) -> Vec<u8> {
    [&(name.len() as u32).to_be_bytes()[..], name, &number.to_be_bytes()].concat()
}

fn table<K: redb::Key, V: redb::Value>(
    transaction: &ReadTransaction,
    definition: TableDefinition<K, V>,
) -> Result<Option<ReadOnlyTable<K, V>>, Failure> {
    match transaction.open_table(definition) {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        table => Ok(Some(table?)),
    }
}

/// Reads the log's state. It blocks.
pub(super) fn open(database: &Arc<Database>, writer: &Writer) -> Result<EventLog, Error> {
    let (fields, groups) = database.read(|transaction| {
        let mut fields = HashMap::default();
        if let Some(log) = table(transaction, LOG)? {
            for row in log.iter()? {
                let (name, value) = row?;
                fields.insert(name.value().to_owned(), value.value());
            }
        }
        Ok((fields, read_groups(transaction)?))
    })?;
    let field = |name: &str| fields.get(name).copied();
    let default = Events::off();
    let settings = Events {
        shadow_copies: field("shadow_copies") != Some(0),
        retention: field("retention").unwrap_or(default.retention),
        capacity: field("capacity").unwrap_or(default.capacity),
        ..default
    };
    let id = field("id").unwrap_or_else(|| Uuid::new_v4().as_u64_pair().0);
    database.head.send_modify(|head| head.next = field("next").unwrap_or(0));
    let archive = DiskArchive { database: Arc::clone(database), writer: writer.clone(), id };
    Ok(EventLog::new(Arc::new(archive), database.head.clone(), id, settings, groups))
}

fn read_groups(transaction: &ReadTransaction) -> Result<HashMap<Key, Group>, Failure> {
    let mut found = HashMap::default();
    let (Some(groups), Some(acks)) = (table(transaction, GROUPS)?, table(transaction, ACKS)?)
    else {
        return Ok(found);
    };
    for row in groups.iter()? {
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

struct DiskArchive {
    database: Arc<Database>,
    writer: Writer,
    id: u64,
}

impl DiskArchive {
    fn change(&self, change: LogChange) -> BoxFuture<'static, Result<(), Error>> {
        self.writer.apply(Change::Log(change)).map_ok(drop).boxed()
    }

    /// Runs `read` on the events, or gives the default if there are none yet.
    async fn with_events<T: Default + Send + 'static>(
        &self,
        read: impl Fn(ReadOnlyTable<u64, &'static [u8]>) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Error> {
        let database = Arc::clone(&self.database);
        blocking(move || {
            database.read(|transaction| table(transaction, EVENTS)?.map_or(Ok(T::default()), &read))
        })
        .await
    }
}

impl Archive for DiskArchive {
    /// A damaged event is passed over, so its readers are told that they lost it.
    fn read(&self, from: u64, limit: usize) -> BoxFuture<'_, Result<Vec<Logged>, Error>> {
        self.with_events(move |events| {
            let (mut page, mut bytes) = (Vec::new(), 0);
            for row in events.range(from..)? {
                let (number, stored) = row?;
                match decode_event(stored.value()) {
                    Some(Report { lapse, at }) => {
                        page.push(Logged { number: number.value(), at, lapse })
                    }
                    None if page.is_empty() => continue,
                    None => break,
                }
                bytes += stored.value().len();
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
        let first =
            self.with_events(|events| Ok(events.first()?.map(|(number, _)| number.value())));
        first.map_ok(move |first| first.unwrap_or(next)).boxed()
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
