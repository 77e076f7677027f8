//! What a service remembers about the keys of one shard.

use ahash::HashMap;

use super::due_index::DueIndex;
use crate::{
    protocol::{Key, Lifespan, Timestamp},
    sync::KeyHasher,
};

/// What a write stores, as far as the records care.
#[derive(Clone, Copy)]
pub(super) struct Record {
    pub(super) lifespan: Lifespan,
    /// The id of the stream, if it is one.
    pub(super) stream: Option<u128>,
}

pub(super) struct Records {
    /// When each stored value is due.
    pub(super) deadlines: DueIndex,
    /// When to look at a key whose state is in doubt.
    pub(super) checks: DueIndex,
    /// The deadlines of values that were reported missing but could not be removed.
    pub(super) lapsed: HashMap<Key, Timestamp>,
    /// The lifespans of streams, for a store that does not hand them back.
    streams: HashMap<Key, Streams>,
}

/// How many writes in doubt a key remembers, so that a long outage cannot grow its record.
const MAX_DOUBTS: usize = 16;

/// The streams that a key may hold.
#[derive(Default)]
struct Streams {
    committed: Option<(u128, Lifespan)>,
    /// The latest writes whose outcome is unknown, by the id of their stream.
    doubted: Vec<(u128, Lifespan)>,
}

impl Records {
    pub(super) fn new(hasher: &KeyHasher) -> Self {
        let (deadlines, checks) = (DueIndex::new(hasher), DueIndex::new(hasher));
        Self { deadlines, checks, lapsed: HashMap::default(), streams: HashMap::default() }
    }

    /// Notes what the store now holds under `key`: `None` if nothing that needs a record.
    #[inline]
    pub(super) fn commit(&mut self, hash: u64, key: &Key, record: Option<Record>) {
        let record = record.filter(|record| record.lifespan.deadline() != Timestamp::NEVER);
        match record {
            Some(record) => self.deadlines.set(hash, key, record.lifespan.deadline()),
            None => self.deadlines.remove(hash, key),
        }
        if !self.lapsed.is_empty() {
            self.lapsed.remove(key);
        }
        if let Some(Record { lifespan, stream: Some(id) }) = record {
            let streams = Streams { committed: Some((id, lifespan)), doubted: Vec::new() };
            self.streams.insert(key.clone(), streams);
        } else if !self.streams.is_empty() {
            self.streams.remove(key);
        }
    }

    /// Notes a write that may or may not have taken effect. The old record stays.
    pub(super) fn doubt(&mut self, hash: u64, key: &Key, record: Record) {
        let ends = record.lifespan.deadline() != Timestamp::NEVER;
        if ends {
            self.checks.set_no_later(hash, key, record.lifespan.deadline());
        }
        // A permanent stream queues no check, so an entry made for it alone would never go.
        if let Some(id) = record.stream.filter(|_| ends || self.has_stream(key)) {
            let doubted = &mut self.streams.entry(key.clone()).or_default().doubted;
            doubted.truncate(MAX_DOUBTS - 1);
            doubted.insert(0, (id, record.lifespan));
        }
    }

    pub(super) fn has_stream(&self, key: &Key) -> bool {
        self.streams.contains_key(key)
    }

    pub(super) fn stream_lifespan(&self, key: &Key, id: u128) -> Option<Lifespan> {
        let known = self.streams.get(key)?;
        let same = known.committed.iter().chain(&known.doubted).find(|(known, _)| *known == id);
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
    fn a_key_remembers_only_its_latest_doubts_and_none_once_it_is_written() {
        let (hasher, key) = (KeyHasher::default(), Key::new("a"));
        let (mut records, hash) = (Records::new(&hasher), hasher.hash(&key));
        records.doubt(hash, &key, stream(0, Lifespan::FOREVER));
        assert!(!records.has_stream(&key));

        let until = |millis| Lifespan::until(Timestamp::from_millis(millis));
        (1..=100).for_each(|id| records.doubt(hash, &key, stream(id, until(id))));
        records.doubt(hash, &key, stream(101, Lifespan::FOREVER));
        assert_eq!(records.stream_lifespan(&key, 101), Some(Lifespan::FOREVER));
        assert_eq!(records.stream_lifespan(&key, 100), Some(until(100)));
        assert_eq!(records.streams[&key].doubted.len(), MAX_DOUBTS);

        records.commit(hash, &key, None);
        assert!(!records.has_stream(&key));
    }
}
