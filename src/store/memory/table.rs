//! The entries of a `Memory` that never evicts.

use std::{
    mem,
    sync::atomic::{AtomicU64, Ordering},
};

use hashbrown::{HashTable, hash_table::Entry};
use parking_lot::RwLock;

use super::{listed, weight};
use crate::{
    protocol::{Error, Guard, Key, Listed, Value},
    sync::Shards,
};

pub(super) struct Table {
    shards: Shards<RwLock<HashTable<(Key, Value)>>>,
    bound: Option<u64>,
    /// Counted only under a bound, since all threads would share it.
    used: AtomicU64,
}

impl Table {
    pub(super) fn new(bound: Option<u64>) -> Self {
        Self { shards: Shards::default(), bound, used: AtomicU64::new(0) }
    }

    pub(super) fn bound(&self) -> Option<u64> {
        self.bound
    }

    pub(super) fn len(&self) -> usize {
        self.shards.iter().map(|shard| shard.read().len()).sum()
    }

    #[inline]
    pub(super) fn get(&self, key: &Key) -> Option<Value> {
        let hash = self.shards.hash(key);
        let shard = self.shards.of(hash).read();
        shard.find(hash, |(stored, _)| stored == key).map(|(_, value)| value.clone())
    }

    #[inline]
    pub(super) fn set(&self, key: Key, value: Value, guard: &Guard) -> Result<bool, Error> {
        let hash = self.shards.hash(&key);
        let mut shard = self.shards.of(hash).write();
        match shard.entry(hash, |(stored, _)| *stored == key, |(key, _)| self.shards.hash(key)) {
            Entry::Occupied(mut entry) if guard.allows(Some(&entry.get().1)) => {
                self.account(&key, Some(&entry.get().1), Some(&value))?;
                let old = mem::replace(&mut entry.get_mut().1, value);
                // Freeing a large value takes a while, so readers do not wait for it.
                drop(shard);
                drop(old);
            }
            Entry::Vacant(entry) if guard.allows(None) => {
                self.account(&key, None, Some(&value))?;
                entry.insert((key, value));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn delete(&self, key: &Key, guard: &Guard) -> bool {
        let hash = self.shards.hash(key);
        let mut shard = self.shards.of(hash).write();
        let ((_, old), _) = match shard.find_entry(hash, |(stored, _)| stored == key) {
            Ok(entry) if guard.allows(Some(&entry.get().1)) => entry.remove(),
            _ => return false,
        };
        let _ = self.account(key, Some(&old), None);
        let len = shard.len();
        if shard.capacity() > 8 * len + 64 {
            shard.shrink_to(2 * len, |(key, _)| self.shards.hash(key));
        }
        drop(shard);
        true
    }

    pub(super) fn list(&self, shard: usize, prefix: &Key) -> Option<Vec<Listed>> {
        let shard = self.shards.nth(shard)?.read();
        Some(listed(shard.iter().map(|(key, value)| (key, value)), prefix))
    }

    #[inline]
    fn account(&self, key: &Key, old: Option<&Value>, new: Option<&Value>) -> Result<(), Error> {
        let Some(bound) = self.bound else { return Ok(()) };
        let [old, new] = [old, new].map(|value| value.map_or(0, |value| weight(key, value)));
        let fit = |used: u64| (used - old).checked_add(new).filter(|&used| used <= bound);
        let updated = self.used.try_update(Ordering::Relaxed, Ordering::Relaxed, fit);
        updated.map(drop).map_err(|_| Error::Full)
    }
}
