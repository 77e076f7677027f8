//! A map from key to time that also gives up its keys in order of time.

use std::{cmp::Reverse, collections::BinaryHeap, mem, num::NonZeroU64};

use super::dense::{DenseMap, growth};
use crate::protocol::{Key, Timestamp};

/// Each entry has a ticket in `queue` at or before its time. So moving a time later, which is what
/// an overwrite usually does, leaves the queue alone: the entry is queued again when its old ticket
/// comes up.
pub(in crate::ttl) struct DueIndex {
    entries: DenseMap<Due>,
    queue: BinaryHeap<Reverse<Ticket>>,
}

/// A time that is never zero, so that the slab needs no word of its own to mark a free place.
#[derive(Clone, Copy)]
struct Due(NonZeroU64);

impl Due {
    #[inline]
    fn new(at: Timestamp) -> Self {
        Self(NonZeroU64::MIN.saturating_add(at.as_millis()))
    }

    #[inline]
    fn at(self) -> Timestamp {
        Timestamp::from_millis(self.0.get() - 1)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
struct Ticket {
    at: Timestamp,
    place: u32,
}

impl DueIndex {
    pub(in crate::ttl) fn new() -> Self {
        Self { entries: DenseMap::new(), queue: BinaryHeap::new() }
    }

    pub(in crate::ttl) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(in crate::ttl) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.entries.iter().map(|(_, key, _)| key)
    }

    pub(in crate::ttl) fn contains(&self, hash: u64, key: &Key) -> bool {
        self.entries.find(hash, key).is_some()
    }

    #[inline]
    pub(in crate::ttl) fn set(&mut self, hash: u64, key: &Key, at: Timestamp) {
        self.update(hash, key, at, |_| at);
    }

    /// As [`set`](Self::set), but never moves a time later.
    pub(in crate::ttl) fn set_no_later(&mut self, hash: u64, key: &Key, at: Timestamp) {
        self.update(hash, key, at, |old| old.min(at));
    }

    #[inline]
    pub(in crate::ttl) fn remove(&mut self, hash: u64, key: &Key) {
        if let Some(place) = self.entries.find(hash, key) {
            self.entries.remove(place);
            self.tidy();
        }
    }

    /// A time at or before that of every key.
    pub(in crate::ttl) fn first(&self) -> Timestamp {
        self.queue.peek().map_or(Timestamp::NEVER, |&Reverse(Ticket { at, .. })| at)
    }

    /// Takes out one key whose time is `now` or earlier.
    pub(in crate::ttl) fn pop_due(&mut self, now: Timestamp) -> Option<(Key, Timestamp)> {
        while self.queue.peek().is_some_and(|&Reverse(Ticket { at, .. })| at <= now) {
            let place = self.queue.pop()?.0.place;
            match self.entries.get(place).map(|due| due.at()) {
                None => {}
                Some(at) if at > now => self.enqueue(at, place),
                Some(at) => {
                    let (key, _) = self.entries.remove(place);
                    self.tidy();
                    return Some((key, at));
                }
            }
        }
        None
    }

    #[inline]
    fn update(
        &mut self,
        hash: u64,
        key: &Key,
        at: Timestamp,
        merge: impl Fn(Timestamp) -> Timestamp,
    ) {
        let Some(place) = self.entries.find(hash, key) else {
            let place = self.entries.insert(hash, key.clone(), Due::new(at));
            self.enqueue(at, place);
            return;
        };
        let at = merge(self.entries[place].at());
        if at < mem::replace(&mut self.entries[place], Due::new(at)).at() {
            self.enqueue(at, place);
            self.tidy();
        }
    }

    #[inline]
    fn enqueue(&mut self, at: Timestamp, place: u32) {
        if self.queue.len() == self.queue.capacity() {
            self.queue.reserve_exact(growth(self.queue.len()));
        }
        self.queue.push(Reverse(Ticket { at, place }));
    }

    /// Keeps memory proportional to the entries, at a constant amortised cost.
    #[inline]
    fn tidy(&mut self) {
        if self.queue.len() > 2 * self.entries.len() + 32 || self.entries.is_sparse() {
            self.rebuild();
        }
    }

    #[cold]
    fn rebuild(&mut self) {
        if self.entries.is_sparse() {
            self.entries.compact();
        }
        let tickets = self.entries.iter().map(|(place, _, due)| Ticket { at: due.at(), place });
        self.queue = tickets.map(Reverse).collect();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn gives_up_exactly_the_due_keys_and_stays_small() {
        let mut rng = fastrand::Rng::with_seed(7);
        let (mut index, mut model) = (DueIndex::new(), HashMap::new());
        for step in 0..50_000 {
            let key = Key::new(rng.u8(..).to_string());
            let at = Timestamp::from_millis(step + rng.u64(..2000));
            match rng.u8(..40) {
                0 => {
                    let now = Timestamp::from_millis(step);
                    while let Some((key, _)) = index.pop_due(now) {
                        assert!(model.remove(&key).is_some_and(|at| at <= now));
                    }
                    assert!(model.values().all(|&at| at > now));
                }
                1..5 => {
                    index.remove(key.hash_code(), &key);
                    model.remove(&key);
                }
                5..10 => {
                    index.set_no_later(key.hash_code(), &key, at);
                    model.entry(key).and_modify(|old| *old = at.min(*old)).or_insert(at);
                }
                _ => {
                    index.set(key.hash_code(), &key, at);
                    model.insert(key, at);
                }
            }
            assert_eq!(index.len(), model.len());
            assert!(index.queue.len() <= 2 * model.len() + 32);
        }
    }

    #[test]
    fn a_million_overwrites_of_one_key_leave_one_record() {
        let (mut index, key) = (DueIndex::new(), Key::new("hot"));
        for at in (0..1_000_000).rev() {
            index.set(key.hash_code(), &key, Timestamp::from_millis(at));
        }
        assert_eq!(index.len(), 1);
        assert!(index.queue.capacity() <= 64);
    }

    #[test]
    fn finds_the_keys_that_are_left_once_it_has_shrunk() {
        let mut index = DueIndex::new();
        let keys = Vec::from_iter((0..1000).map(|n| Key::new(n.to_string())));
        keys.iter().for_each(|key| index.set(key.hash_code(), key, Timestamp::EPOCH));
        for (gone, key) in keys.iter().enumerate() {
            assert_eq!(index.len(), keys.len() - gone);
            index.remove(key.hash_code(), key);
        }
        assert_eq!(index.pop_due(Timestamp::EPOCH), None);
    }

    #[test]
    fn gives_its_memory_back() {
        let mut index = DueIndex::new();
        for key in (0..10_000).map(|n| Key::new(n.to_string())) {
            index.set(key.hash_code(), &key, Timestamp::EPOCH);
        }
        while index.pop_due(Timestamp::EPOCH).is_some() {}
        assert!(!index.entries.is_sparse() && index.queue.capacity() <= 128);
    }
}
