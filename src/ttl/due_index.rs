//! A map from key to time that also gives up its keys in order of time.

use std::{cmp::Reverse, collections::BinaryHeap, mem};

use hashbrown::HashTable;
use slab::Slab;

use crate::protocol::{Key, Timestamp};

/// Each entry has a place in `queue` at or before its time. So moving a time later, which is what
/// an overwrite usually does, leaves the queue alone: the entry is queued again when its old place
/// comes up.
#[derive(Default)]
pub(super) struct DueIndex {
    entries: Slab<Entry>,
    table: HashTable<Slot>,
    queue: BinaryHeap<Reverse<Place>>,
}

struct Entry {
    key: Key,
    at: Timestamp,
}

#[derive(Clone, Copy)]
struct Slot {
    index: u32,
    /// Kept so that the table grows without a look at the keys.
    hash: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
struct Place {
    at: Timestamp,
    index: u32,
}

#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl DueIndex {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.entries.iter().map(|(_, entry)| &entry.key)
    }

    #[inline]
    pub(super) fn set(&mut self, hash: u64, key: &Key, at: Timestamp) {
        self.update(hash as u32, key, at, |_| at);
    }

    /// As [`set`](Self::set), but never moves a time later.
    pub(super) fn set_no_later(&mut self, hash: u64, key: &Key, at: Timestamp) {
        self.update(hash as u32, key, at, |old| old.min(at));
    }

    #[inline]
    pub(super) fn remove(&mut self, hash: u64, key: &Key) {
        if let Some(index) = self.find(hash as u32, key) {
            self.remove_at(hash as u32, index);
            self.tidy();
        }
    }

    /// Takes out one key whose time is `now` or earlier.
    pub(super) fn pop_due(&mut self, now: Timestamp, hash: impl Fn(&[u8]) -> u64) -> Option<Key> {
        while self.queue.peek().is_some_and(|&Reverse(Place { at, .. })| at <= now) {
            let index = self.queue.pop()?.0.index;
            match self.entries.get(index as usize) {
                None => {}
                Some(&Entry { at, .. }) if at > now => {
                    self.queue.push(Reverse(Place { at, index }))
                }
                Some(entry) => {
                    let key = self.remove_at(hash(&entry.key) as u32, index);
                    self.tidy();
                    return Some(key);
                }
            }
        }
        None
    }

    #[inline]
    fn update(
        &mut self,
        hash: u32,
        key: &Key,
        at: Timestamp,
        merge: impl Fn(Timestamp) -> Timestamp,
    ) {
        let Some(index) = self.find(hash, key) else {
            let index = self.entries.insert(Entry { key: key.clone(), at }) as u32;
            self.table.insert_unique(spread(hash), Slot { index, hash }, |slot| spread(slot.hash));
            self.queue.push(Reverse(Place { at, index }));
            return;
        };
        let entry = &mut self.entries[index as usize];
        let at = merge(entry.at);
        if at < mem::replace(&mut entry.at, at) {
            self.queue.push(Reverse(Place { at, index }));
            self.tidy();
        }
    }

    #[inline]
    fn find(&self, hash: u32, key: &Key) -> Option<u32> {
        let is_key =
            |slot: &Slot| slot.hash == hash && self.entries[slot.index as usize].key == *key;
        self.table.find(spread(hash), is_key).map(|slot| slot.index)
    }

    fn remove_at(&mut self, hash: u32, index: u32) -> Key {
        if let Ok(slot) = self.table.find_entry(spread(hash), |slot| slot.index == index) {
            slot.remove();
        }
        self.entries.remove(index as usize).key
    }

    /// Keeps memory proportional to the entries, at a constant amortised cost.
    #[inline]
    fn tidy(&mut self) {
        let bound = 2 * self.entries.len() + 32;
        if self.queue.len() > bound || self.entries.capacity() > 4 * bound {
            self.rebuild();
        }
    }

    #[cold]
    fn rebuild(&mut self) {
        let mut old = mem::replace(&mut self.entries, Slab::with_capacity(self.table.len()));
        let mut queue = Vec::with_capacity(self.table.len());
        for slot in &mut self.table {
            let entry = old.remove(slot.index as usize);
            let at = entry.at;
            slot.index = self.entries.insert(entry) as u32;
            queue.push(Reverse(Place { at, index: slot.index }));
        }
        self.queue = queue.into();
        self.table.shrink_to_fit(|slot| spread(slot.hash));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn hash(key: &[u8]) -> u64 {
        ahash::RandomState::with_seeds(1, 2, 3, 4).hash_one(key)
    }

    #[test]
    fn gives_up_exactly_the_due_keys_and_stays_small() {
        let mut rng = fastrand::Rng::with_seed(7);
        let (mut index, mut model) = (DueIndex::default(), HashMap::new());
        for step in 0..50_000 {
            let key = Key::new(rng.u8(..).to_string());
            let at = Timestamp::from_millis(step + rng.u64(..2000));
            match rng.u8(..40) {
                0 => {
                    let now = Timestamp::from_millis(step);
                    while let Some(key) = index.pop_due(now, hash) {
                        assert!(model.remove(&key).is_some_and(|at| at <= now));
                    }
                    assert!(model.values().all(|&at| at > now));
                }
                1..5 => {
                    index.remove(hash(&key), &key);
                    model.remove(&key);
                }
                5..10 => {
                    index.set_no_later(hash(&key), &key, at);
                    model.entry(key).and_modify(|old| *old = at.min(*old)).or_insert(at);
                }
                _ => {
                    index.set(hash(&key), &key, at);
                    model.insert(key, at);
                }
            }
            assert_eq!(index.len(), model.len());
            assert!(index.queue.len() <= 2 * model.len() + 32);
        }
    }

    #[test]
    fn a_million_overwrites_of_one_key_leave_one_record() {
        let (mut index, key) = (DueIndex::default(), Key::new("hot"));
        for at in (0..1_000_000).rev() {
            index.set(1, &key, Timestamp::from_millis(at));
        }
        assert_eq!(index.len(), 1);
        assert!(index.queue.capacity() <= 64);
    }

    #[test]
    fn gives_its_memory_back() {
        let mut index = DueIndex::default();
        for key in (0..10_000).map(|n| Key::new(n.to_string())) {
            index.set(hash(&key), &key, Timestamp::EPOCH);
        }
        while index.pop_due(Timestamp::EPOCH, hash).is_some() {}
        assert!(index.entries.capacity() <= 128 && index.table.capacity() <= 128);
    }
}
