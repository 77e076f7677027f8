//! The rows that a commit is going to write. Reads through it see them already.

use std::mem;

use super::{
    engine::{Batch, Slice, Tree},
    event::{Event, Head},
    failure::unless_damaged,
    record::{FileRef, Record},
    rows,
};
use crate::protocol::{Error, Key};

/// Roughly what a row takes in a table, beyond its key and its value.
const ROW_OVERHEAD: usize = 10;

pub(super) struct Transaction<'a> {
    tree: &'a Tree,
    pub(super) batch: Batch,
    /// What the batch held for each row that the running attempt has written.
    undo: Vec<(Slice, Option<Option<Slice>>)>,
    pub(super) head: Head,
    /// Roughly how many bytes of rows the transaction replaces or removes.
    pub(super) garbage: u64,
    /// The files that may have lost their last use.
    pub(super) released: Vec<u128>,
}

/// The entry that a write replaces.
pub(super) enum Previous {
    Missing,
    /// With the length of its row.
    Entry(Record, usize),
    Damaged(Error),
}

impl Previous {
    pub(super) fn record(&self) -> Result<Option<&Record>, Error> {
        match self {
            Self::Missing => Ok(None),
            Self::Entry(record, _) => Ok(Some(record)),
            Self::Damaged(error) => Err(error.clone()),
        }
    }
}

impl<'a> Transaction<'a> {
    pub(super) fn new(tree: &'a Tree, head: Head) -> Self {
        Self { tree, batch: Batch::new(), undo: Vec::new(), head, garbage: 0, released: Vec::new() }
    }

    /// If `work` fails, it leaves nothing in the transaction.
    pub(super) fn attempt<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.undo.clear();
        let before = (self.head, self.garbage);
        work(self).inspect_err(|_| {
            (self.head, self.garbage) = before;
            for (row, before) in mem::take(&mut self.undo).into_iter().rev() {
                match before {
                    Some(before) => self.batch.insert(row, before),
                    None => self.batch.remove(&row),
                };
            }
        })
    }

    pub(super) fn get(&self, row: &Slice) -> Result<Option<Slice>, Error> {
        self.batch.get(row).map_or_else(|| self.tree.get(row), |staged| Ok(staged.clone()))
    }

    pub(super) fn insert(&mut self, row: Slice, value: impl Into<Slice>) -> Result<(), Error> {
        self.write(row, Some(value.into()))
    }

    pub(super) fn remove(&mut self, row: Slice) -> Result<(), Error> {
        // Both the row and the mark of its removal are garbage.
        self.garbage += 2 * (row.len() + ROW_OVERHEAD) as u64;
        self.write(row, None)
    }

    fn write(&mut self, row: Slice, value: Option<Slice>) -> Result<(), Error> {
        Tree::check_key(&row)?;
        self.undo.push((row.clone(), self.batch.insert(row, value)));
        Ok(())
    }

    pub(super) fn previous(&self, key: &Key) -> Result<Previous, Error> {
        let decode = |stored: Slice| Ok(Previous::Entry(Record::decode(&stored)?, stored.len()));
        match self.get(&rows::entry(key)).and_then(|row| row.map_or(Ok(Previous::Missing), decode))
        {
            Err(error @ Error::Damaged { .. }) => Ok(Previous::Damaged(error)),
            other => other,
        }
    }

    /// Changes an entry, with its rows in the indexes and its use of a file.
    pub(super) fn replace(
        &mut self,
        key: &Key,
        old: &Previous,
        new: Option<&Record>,
    ) -> Result<(), Error> {
        let (old_indexed, old_file) = match old {
            Previous::Missing if new.is_none() => return Ok(()),
            Previous::Missing => (Vec::new(), None),
            Previous::Entry(old, len) => {
                self.garbage += (key.len() + len) as u64;
                (rows::of_indexes(key, &old.attributes), old.body.file())
            }
            Previous::Damaged(_) => (self.search_indexes(key)?, None),
        };
        let indexed = new.map(|new| rows::of_indexes(key, &new.attributes)).unwrap_or_default();
        for row in indexed.iter().filter(|row| !old_indexed.contains(row)) {
            self.insert(row.clone(), Slice::empty())?;
        }
        for row in old_indexed.into_iter().filter(|row| !indexed.contains(row)) {
            self.remove(row)?;
        }
        self.count_use(new.and_then(|new| new.body.file()), 1)?;
        self.count_use(old_file, -1)?;
        match new {
            Some(new) => self.insert(rows::entry(key), new.encode()),
            None => self.remove(rows::entry(key)),
        }
    }

    /// A damaged entry does not tell which rows it has in the indexes.
    fn search_indexes(&self, key: &Key) -> Result<Vec<Slice>, Error> {
        let mut found = Vec::new();
        for index in [rows::DUE, rows::TAGS] {
            unless_damaged(self.tree.scan(index, |all| {
                for row in all {
                    found.extend(Some(row?.0).filter(|row| rows::indexed_key(row) == Some(key)));
                }
                Ok(())
            }))?;
        }
        Ok(found)
    }

    /// Adds an event to the log.
    pub(super) fn append(&mut self, event: &Event) -> Result<(), Error> {
        self.insert(rows::event(self.head.next), event.encode())?;
        self.head.next += 1;
        self.head.size += event.size();
        self.count_use(event.file(), 1)
    }

    /// Counts the entries and events that use a file. A file whose count is damaged stays for good.
    pub(super) fn count_use(&mut self, file: Option<FileRef>, change: i64) -> Result<(), Error> {
        let Some(FileRef { id, .. }) = file else { return Ok(()) };
        let Some(uses) = unless_damaged(self.get(&rows::file(id)))? else { return Ok(()) };
        match uses.map_or(0, |uses| rows::number(&uses)).saturating_add_signed(change) {
            0 => {
                self.released.push(id);
                self.remove(rows::file(id))
            }
            uses => self.insert(rows::file(id), uses.to_be_bytes()),
        }
    }
}
