//! What a service remembers about the keys of one shard.

use ahash::HashMap;

use super::due_index::DueIndex;
use crate::protocol::{Key, Lifespan, Timestamp, Value};

/// What a write stores, as far as the records care.
#[derive(Clone, Copy)]
pub(in crate::ttl) struct Record {
    pub(in crate::ttl) lifespan: Lifespan,
    /// The id of the stream, if it is one.
    pub(in crate::ttl) stream: Option<u128>,
}

impl Record {
    /// `None` if the value has no lifespan beside it.
    #[inline]
    pub(super) fn of(value: &Value) -> Option<Self> {
        Some(Self { lifespan: value.lifespan()?, stream: value.stream_id() })
    }
}

pub(in crate::ttl) struct Records {
    /// When each stored value is due.
    pub(in crate::ttl) deadlines: DueIndex,
    /// When to look at a key whose state is not known.
    pub(in crate::ttl) rechecks: DueIndex,
    /// The lifespans of streams, for a store that does not hand them back.
    streams: HashMap<Key, Streams>,
}

/// Names one of the two queues in [`Records`].
#[derive(Clone, Copy, PartialEq)]
pub(in crate::ttl) enum Queue {
    Deadlines,
    Rechecks,
}

/// How many writes of unknown outcome a key remembers, so that a long outage cannot grow its record.
const MAX_UNKNOWN: usize = 16;

/// The streams that a key may hold.
#[derive(Default)]
struct Streams {
    committed: Option<(u128, Lifespan)>,
    /// The latest writes whose outcome is unknown, by the id of their stream.
    unknown: Vec<(u128, Lifespan)>,
}

impl Records {
    pub(in crate::ttl) fn new() -> Self {
        let (deadlines, rechecks) = (DueIndex::new(), DueIndex::new());
        Self { deadlines, rechecks, streams: HashMap::default() }
    }

    pub(in crate::ttl) fn queue(&mut self, queue: Queue) -> &mut DueIndex {
        match queue {
            Queue::Deadlines => &mut self.deadlines,
            Queue::Rechecks => &mut self.rechecks,
        }
    }

    /// Notes what a write has left under `key`: `None` if nothing.
    #[inline]
    pub(in crate::ttl) fn commit(&mut self, hash: u64, key: &Key, record: Option<Record>) {
        let record = record.filter(|record| record.lifespan.deadline() != Timestamp::NEVER);
        match record {
            Some(record) => self.deadlines.set(hash, key, record.lifespan.deadline()),
            None => self.deadlines.remove(hash, key),
        }
        if let Some(Record { lifespan, stream: Some(id) }) = record {
            let streams = Streams { committed: Some((id, lifespan)), unknown: Vec::new() };
            self.streams.insert(key.clone(), streams);
        } else if !self.streams.is_empty() {
            self.streams.remove(key);
        }
    }

    /// Notes what a read under the key's lock has found. The record of a stream stays as it is until
    /// its recheck, since a write of unknown outcome may yet land.
    pub(in crate::ttl) fn observe(&mut self, hash: u64, key: &Key, record: Option<Record>) {
        if !(self.has_stream(key) && self.rechecks.contains(hash, key)) {
            self.commit(hash, key, record);
        }
    }

    /// Notes a write that may or may not have taken effect. The old record stays.
    pub(in crate::ttl) fn note_unknown_write(&mut self, hash: u64, key: &Key, record: Record) {
        let ends = record.lifespan.deadline() != Timestamp::NEVER;
        if ends {
            self.rechecks.set_no_later(hash, key, record.lifespan.deadline());
        }
        // A permanent stream queues no recheck, so an entry made for it alone would never go.
        if let Some(id) = record.stream.filter(|_| ends || self.has_stream(key)) {
            let unknown = &mut self.streams.entry(key.clone()).or_default().unknown;
            unknown.truncate(MAX_UNKNOWN - 1);
            unknown.insert(0, (id, record.lifespan));
        }
    }

    pub(in crate::ttl) fn has_stream(&self, key: &Key) -> bool {
        !self.streams.is_empty() && self.streams.contains_key(key)
    }

    pub(in crate::ttl) fn stream_lifespan(&self, key: &Key, id: u128) -> Option<Lifespan> {
        let known = self.streams.get(key)?;
        let same = known.committed.iter().chain(&known.unknown).find(|(known, _)| *known == id);
        same.or(known.committed.as_ref()).map(|&(_, lifespan)| lifespan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stream(id: u64, lifespan: Lifespan) -> Record {
        Record { lifespan, stream: Some(id.into()) }
    }

    #[test]
    fn a_key_remembers_only_its_latest_unknown_writes_and_none_once_it_is_written() {
        let key = Key::new("a");
        let (mut records, hash) = (Records::new(), key.hash_code());
        records.note_unknown_write(hash, &key, stream(0, Lifespan::FOREVER));
        assert!(!records.has_stream(&key));

        let until = |millis| Lifespan::until(Timestamp::from_millis(millis));
        (1..=100).for_each(|id| records.note_unknown_write(hash, &key, stream(id, until(id))));
        records.note_unknown_write(hash, &key, stream(101, Lifespan::FOREVER));
        assert_eq!(records.stream_lifespan(&key, 101), Some(Lifespan::FOREVER));
        assert_eq!(records.stream_lifespan(&key, 100), Some(until(100)));
        assert_eq!(records.streams[&key].unknown.len(), MAX_UNKNOWN);

        records.commit(hash, &key, None);
        assert!(!records.has_stream(&key));
    }
}
