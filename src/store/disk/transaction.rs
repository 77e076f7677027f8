//! The changes that one commit is made of.

use std::ops::Bound;

use redb::{ReadableTable, Table, WriteTransaction};

use super::{
    database::{DUE, Database, ENTRIES, Failure, STREAMS},
    download::StreamFile,
    events::{self, LogChange},
    record::{Body, Record, due_key, split_due_key},
};
use crate::protocol::{Error, Guard, Key, Lifespan, Report, Value};

pub(super) enum Change {
    Set {
        key: Key,
        value: Value,
        guard: Guard,
    },
    /// With the event to log if the entry is removed.
    Delete {
        key: Key,
        guard: Guard,
        report: Option<Report>,
    },
    Log(LogChange),
    Clear {
        prefix: Key,
    },
}

impl Change {
    /// Roughly how many bytes it writes to the database.
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Set { value, .. } if !value.is_stream() => value.size(),
            _ => 0,
        }
    }
}

pub(super) struct Tables<'t> {
    transaction: &'t WriteTransaction,
    entries: Table<'t, &'static [u8], &'static [u8]>,
    due: Table<'t, &'static [u8], ()>,
    streams: Table<'t, u128, u64>,
    /// The stream files that lost their last entry.
    pub(super) released: Vec<u128>,
    /// The number of the next event, if any were logged.
    pub(super) next_event: Option<u64>,
}

impl<'t> Tables<'t> {
    pub(super) fn open(transaction: &'t WriteTransaction) -> Result<Self, Failure> {
        Ok(Self {
            entries: transaction.open_table(ENTRIES)?,
            due: transaction.open_table(DUE)?,
            streams: transaction.open_table(STREAMS)?,
            released: Vec::new(),
            transaction,
            next_event: None,
        })
    }

    /// The outer error fails the transaction. The inner one fails only this change, which then has
    /// touched nothing.
    pub(super) fn apply(
        &mut self,
        change: &Change,
        database: &Database,
    ) -> Result<Result<bool, Error>, Failure> {
        if let Change::Set { key, guard, .. } | Change::Delete { key, guard, .. } = change {
            let allowed = self.allows(key, guard)?;
            if !matches!(allowed, Ok(true)) {
                return Ok(allowed);
            }
        }
        match change {
            Change::Set { key, value, .. } => self.set(key, value, database),
            Change::Delete { key, report, .. } => {
                let removed = self.replace(key, None, database)?;
                if let Some(report) = report.as_ref().filter(|_| removed) {
                    self.next_event = Some(events::append(self.transaction, report)?);
                }
                Ok(Ok(removed))
            }
            Change::Log(change) => change.apply(self.transaction).map(Ok),
            Change::Clear { prefix } => {
                while let Some(key) = self.first_with(prefix)? {
                    self.replace(&key, None, database)?;
                }
                Ok(Ok(true))
            }
        }
    }

    fn allows(&self, key: &Key, guard: &Guard) -> Result<Result<bool, Error>, Failure> {
        if guard.is_always() {
            return Ok(Ok(true));
        }
        let Some(stored) = self.entries.get(key.as_bytes())? else {
            return Ok(Ok(guard.allows(None)));
        };
        let current = Record::decode(key, stored.value()).map(|record| {
            record
                .to_value()
                .unwrap_or_else(|stream| StreamFile::placeholder(stream, record.lifespan))
        });
        Ok(current.map(|current| guard.allows(Some(&current))))
    }

    fn set(
        &mut self,
        key: &Key,
        value: &Value,
        database: &Database,
    ) -> Result<Result<bool, Error>, Failure> {
        let opened = value.clone().open();
        let lifespan = opened.lifespan.unwrap_or(Lifespan::FOREVER);
        let bytes;
        let body = if value.is_stream() {
            // Only this thread removes stream files, so one that exists now stays until the commit.
            match value
                .blob::<StreamFile>()
                .filter(|file| database.folder.stream(file.stream.id).exists())
            {
                Some(file) => Body::Stream(file.stream),
                None => {
                    return Ok(Err(Error::unsupported(
                        "a stream that is gone, or from another store",
                    )));
                }
            }
        } else if value.lifespan().is_some() {
            bytes = opened.payload.into_bytes()?;
            Body::Bytes(&bytes)
        } else {
            bytes = value.clone().into_bytes()?;
            Body::Raw(&bytes)
        };
        self.replace(key, Some(Record { lifespan, body }), database)?;
        Ok(Ok(true))
    }

    /// Changes an entry with its due index and its stream's count. Says whether there was one.
    fn replace(
        &mut self,
        key: &Key,
        new: Option<Record<'_>>,
        database: &Database,
    ) -> Result<bool, Failure> {
        database.hot.begin_write(key);
        let stored = match &new {
            Some(record) => self.entries.insert(key.as_bytes(), record.encode(key).as_slice())?,
            None => self.entries.remove(key.as_bytes())?,
        };
        let summary =
            |record: Record<'_>| (due_key(record.lifespan.deadline(), key), record.stream());
        let existed = stored.is_some();
        let (old_due, old_stream) = match stored
            .map(|old| Record::decode(key, old.value()).map(summary))
        {
            None => (None, None),
            Some(Ok(old)) => old,
            // A damaged entry may name another's stream, and does not tell its place in the index.
            Some(Err(_)) => {
                self.due.retain(|due, ()| split_due_key(due).is_none_or(|(_, of)| of != *key))?;
                (None, None)
            }
        };
        let (new_due, new_stream) = new.map(summary).unwrap_or_default();
        if let Some(due) = old_due {
            self.due.remove(due.as_slice())?;
        }
        if let Some(due) = new_due {
            self.due.insert(due.as_slice(), ())?;
        }
        if let Some(stream) = new_stream {
            self.count_use(stream.id, 1)?;
        }
        if let Some(stream) = old_stream {
            self.count_use(stream.id, -1)?;
        }
        Ok(existed)
    }

    fn count_use(&mut self, id: u128, change: i64) -> Result<(), Failure> {
        let uses =
            self.streams.get(id)?.map_or(0, |uses| uses.value()).saturating_add_signed(change);
        if uses == 0 {
            self.streams.remove(id)?;
            self.released.push(id);
        } else {
            self.streams.insert(id, uses)?;
        }
        Ok(())
    }

    fn first_with(&self, prefix: &Key) -> Result<Option<Key>, Failure> {
        let from = (Bound::Included(prefix.as_bytes()), Bound::Unbounded);
        let first = self.entries.range(from)?.next().transpose()?;
        Ok(first.map(|(key, _)| Key::new(key.value())).filter(|key| key.starts_with(prefix)))
    }
}
