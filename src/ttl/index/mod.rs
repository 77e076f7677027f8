//! A service's key locks, and its records of when the entries of a plain store are due.
//!
//! A record only tells the sweeper when to look. It may be early, since an entry is removed by its own
//! deadline alone, but it is never late. The records of a shard share a mutex with its key locks, so
//! that a write changes its record and releases its key in one step.

mod dense;
mod due_index;
mod records;
mod sequences;

use std::mem;

pub(super) use self::{
    records::{Queue, Record, Records},
    sequences::Sequences,
};
use crate::{
    protocol::{Error, Key, Outcomes, Timestamp, Value, Version, WriterId},
    sync::KeyLocks,
};

pub(super) struct Index {
    pub(super) locks: KeyLocks<Records>,
    pub(super) sequences: Sequences,
    /// Stamped on the values that this service writes, which need no record restored when read.
    pub(super) writer: WriterId,
    /// Tells this service from all others, in any process.
    pub(super) service_id: u64,
}

impl Index {
    pub(super) fn new() -> Self {
        Self {
            locks: KeyLocks::new(Records::new),
            sequences: Sequences::default(),
            writer: WriterId::next(),
            service_id: Version::fresh().0,
        }
    }

    /// Runs `work` on the records of the shard of `key`, with the key's hash.
    pub(super) fn with_records<T>(
        &self,
        key: &Key,
        work: impl FnOnce(&mut Records, u64) -> T,
    ) -> T {
        let hash = key.hash_code();
        work(&mut self.locks.state(hash), hash)
    }

    /// Makes sure that a value which someone else wrote is reclaimed. The key need not be locked: at
    /// worst, the sweeper looks at it early.
    pub(super) fn restore(&self, key: &Key, deadline: Timestamp) {
        if deadline != Timestamp::NEVER {
            self.with_records(key, |records, hash| {
                records.deadlines.set_no_later(hash, key, deadline)
            });
        }
    }

    /// Has the next sweep look at `key`.
    pub(super) fn recheck_soon(&self, key: &Key) {
        self.with_records(key, |records, hash| records.rechecks.set(hash, key, Timestamp::EPOCH));
    }

    /// A time at or before that of every key in `queue`.
    pub(super) fn first_due(&self, queue: Queue) -> Timestamp {
        let firsts = self.locks.states().map(|mut records| records.queue(queue).first());
        firsts.min().unwrap_or(Timestamp::NEVER)
    }

    /// The keys that have a record and start with `prefix`.
    pub(super) fn recorded_keys(&self, prefix: &Key) -> Vec<Key> {
        let mut keys = Vec::new();
        for records in self.locks.states() {
            keys.extend(records.deadlines.keys().filter(|key| key.starts_with(prefix)).cloned());
        }
        keys
    }

    /// How many keys have a record or a queued recheck.
    pub(super) fn len(&self) -> usize {
        self.locks.states().map(|records| records.deadlines.len() + records.rechecks.len()).sum()
    }
}

/// A write that is on its way to a plain store. Its key is locked.
pub(super) struct PendingWrite {
    pub(super) hash: u64,
    pub(super) key: Key,
    /// `None` for a delete.
    pub(super) record: Option<Record>,
}

impl PendingWrite {
    /// A write of `value`, which lasts for the lifespan beside it, or else a delete.
    #[inline]
    pub(super) fn new(key: &Key, value: Option<&Value>) -> Self {
        Self { hash: key.hash_code(), key: key.clone(), record: value.and_then(Record::of) }
    }

    /// Changes the records to fit the store's answer.
    #[inline]
    pub(super) fn record_answer(&self, records: &mut Records, answer: Result<&Outcomes, &Error>) {
        match answer {
            Ok(outcomes) if outcomes.is_committed() => {
                records.commit(
                    self.hash,
                    &self.key,
                    self.record.filter(|_| !outcomes.is_indexed()),
                );
            }
            Ok(_) => {}
            Err(error) if error.changed_nothing() => {}
            Err(_) => self.record_unknown(records),
        }
    }

    fn record_unknown(&self, records: &mut Records) {
        if let Some(record) = self.record {
            records.note_unknown_write(self.hash, &self.key, record);
        }
    }

    /// Hold the result while the store is called.
    #[inline]
    pub(super) fn await_answer<'a>(&'a self, index: &'a Index) -> Unanswered<'a> {
        Unanswered(self, index)
    }
}

/// Records an unknown outcome if no answer comes, because the store panics or the runtime shuts down.
pub(super) struct Unanswered<'a>(&'a PendingWrite, &'a Index);

impl Unanswered<'_> {
    #[inline]
    pub(super) fn answered(self) {
        mem::forget(self);
    }
}

impl Drop for Unanswered<'_> {
    #[cold]
    fn drop(&mut self) {
        let Self(write, index) = self;
        write.record_unknown(&mut index.locks.state(write.hash));
    }
}
