//! The changes that one commit is made of.

use redb::{ReadableTable, Table, WriteTransaction};

use super::{
    database::Database,
    events::{self, LogChange},
    failure::Failure,
    lookup,
    record::{Body, Record, StreamRef, due_key, split_due_key},
    schema::{DUE, ENTRIES, KEYS},
    streams::{StreamFile, Uses},
};
use crate::protocol::{Error, Guard, Key, Lifespan, MovedFrom, Report, Value};

pub(super) enum Change {
    /// With the entry to remove if it is stored.
    Set {
        key: Key,
        value: Value,
        guard: Guard,
        source: Option<MovedFrom>,
    },
    /// With the event to log if the entry is removed.
    Delete {
        key: Key,
        guard: Guard,
        report: Option<Report>,
    },
    Clear {
        prefix: Key,
    },
    Log(LogChange),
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

/// Whether a change was made. The outer error fails the transaction. The inner one fails only this
/// change, which then has touched nothing.
type Applied = Result<Result<bool, Error>, Failure>;

/// What an entry has in the other tables, and its size in the database.
#[derive(Clone, Default)]
struct Links {
    due: Option<Vec<u8>>,
    stream: Option<StreamRef>,
    size: i64,
}

pub(super) struct Tables<'t> {
    database: &'t Database,
    transaction: &'t WriteTransaction,
    entries: Table<'t, &'static [u8], &'static [u8]>,
    keys: Table<'t, &'static [u8], ()>,
    due: Table<'t, &'static [u8], ()>,
    pub(super) uses: Uses<'t>,
    /// The number of the next event, if any were logged.
    pub(super) next_event: Option<u64>,
    /// How many bytes of entries may still be added, if the disk is full.
    pub(super) allowance: Option<i64>,
}

impl<'t> Tables<'t> {
    pub(super) fn open(
        database: &'t Database,
        transaction: &'t WriteTransaction,
        allowance: Option<i64>,
    ) -> Result<Self, Failure> {
        Ok(Self {
            database,
            transaction,
            entries: transaction.open_table(ENTRIES)?,
            keys: transaction.open_table(KEYS)?,
            due: transaction.open_table(DUE)?,
            uses: Uses::open(transaction)?,
            next_event: None,
            allowance,
        })
    }

    pub(super) fn apply(&mut self, change: &Change) -> Applied {
        if let Change::Set { key, guard, .. } | Change::Delete { key, guard, .. } = change {
            let allowed = self.allows(key, guard)?;
            if !matches!(allowed, Ok(true)) {
                return Ok(allowed);
            }
        }
        match change {
            Change::Set { key, value, source, .. } => {
                let stored = self.set(key, value)?;
                if let (Ok(true), Some(MovedFrom { key, guard, .. })) = (&stored, source)
                    && matches!(self.allows(key, guard)?, Ok(true))
                {
                    self.replace(key, None)?;
                }
                Ok(stored)
            }
            Change::Delete { key, report, .. } => self.delete(key, report.as_ref()).map(Ok),
            Change::Clear { prefix } => self.clear(prefix).map(|()| Ok(true)),
            Change::Log(change) => change.apply(self.transaction, &mut self.uses).map(Ok),
        }
    }

    fn allows(&self, key: &Key, guard: &Guard) -> Applied {
        if guard.is_always() {
            return Ok(Ok(true));
        }
        let Some(stored) = self.entries.get(key.as_bytes())? else {
            return Ok(lookup::confirm_missing(&self.keys, key)?.map(|()| guard.allows(None)));
        };
        let current = Record::decode(key, stored.value()).map(|record| {
            record
                .to_value()
                .unwrap_or_else(|stream| StreamFile::placeholder(stream, record.lifespan))
        });
        Ok(current.map(|current| guard.allows(Some(&current))))
    }

    fn set(&mut self, key: &Key, value: &Value) -> Applied {
        let opened = value.clone().open();
        let lifespan = opened.lifespan.unwrap_or(Lifespan::FOREVER);
        let bytes;
        let body = if value.is_stream() {
            // Only this thread removes stream files, so one that exists now stays until the commit.
            let stream = value.blob::<StreamFile>().map(|file| file.stream);
            match stream.filter(|stream| self.database.folder.stream(stream.id).exists()) {
                Some(stream) => Body::Stream(stream),
                None => {
                    let what = "a stream that is gone, or from another store";
                    return Ok(Err(Error::unsupported(what)));
                }
            }
        } else if value.lifespan().is_some() {
            bytes = opened.payload.into_bytes()?;
            Body::Bytes(&bytes)
        } else {
            bytes = value.clone().into_bytes()?;
            Body::Raw(&bytes)
        };
        let record = Record { lifespan, body };
        if self.allowance.is_some_and(|allowance| allowance < record.size(key)) {
            return Ok(Err(Error::Full));
        }
        self.replace(key, Some(record))?;
        Ok(Ok(true))
    }

    fn delete(&mut self, key: &Key, report: Option<&Report>) -> Result<bool, Failure> {
        let Some(removed) = self.replace(key, None)? else { return Ok(false) };
        if let Some(report) = report {
            let file = removed.stream.filter(|stream| stream.is_plain_value);
            self.next_event = Some(events::append(self.transaction, report, file, &mut self.uses)?);
        }
        Ok(true)
    }

    fn clear(&mut self, prefix: &Key) -> Result<(), Failure> {
        let mut after = None;
        loop {
            let (page, next) = lookup::list(&self.entries, &self.keys, prefix, after.as_deref())?;
            for listed in page {
                self.replace(&listed.key, None)?;
            }
            after = next;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    /// Changes an entry with its rows in the other tables. Gives the old one's links, if any.
    fn replace(&mut self, key: &Key, new: Option<Record<'_>>) -> Result<Option<Links>, Failure> {
        self.database.hot.begin_write(key);
        let bytes = key.as_bytes();
        let (stored, was_listed) = match &new {
            // An overwrite leaves the page of `keys` alone.
            Some(record) => (
                self.entries.insert(bytes, record.encode(key).as_slice())?,
                self.keys.get(bytes)?.is_some() || self.keys.insert(bytes, ())?.is_some(),
            ),
            None => (self.entries.remove(bytes)?, self.keys.remove(bytes)?.is_some()),
        };
        let links = |record: Record<'_>| Links {
            due: due_key(record.lifespan.deadline(), key),
            stream: record.body.stream(),
            size: record.size(key),
        };
        let old = match stored.map(|old| Record::decode(key, old.value()).map(links)) {
            None if !was_listed => None,
            Some(Ok(old)) => Some(old),
            // A damaged entry may name another's stream, and does not tell its place in the index.
            None | Some(Err(_)) => {
                self.due.retain(|due, ()| split_due_key(due).is_some_and(|(_, of)| of != *key))?;
                Some(Links::default())
            }
        };
        let new = new.map(links).unwrap_or_default();
        let Links { due: old_due, stream: old_stream, size: old_size } =
            old.clone().unwrap_or_default();
        if let Some(due) = old_due {
            self.due.remove(due.as_slice())?;
        }
        if let Some(due) = new.due {
            self.due.insert(due.as_slice(), ())?;
        }
        self.uses.add(new.stream)?;
        self.uses.remove(old_stream)?;
        self.allowance = self.allowance.map(|allowance| allowance + old_size - new.size);
        Ok(old)
    }
}
