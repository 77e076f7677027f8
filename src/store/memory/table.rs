//! The entries of a `Memory` that never evicts.

use std::{
    mem,
    sync::atomic::{AtomicU64, Ordering},
};

use hashbrown::HashTable;
use parking_lot::RwLock;

use super::{listed, weight};
use crate::{
    protocol::{Error, Guard, Key, Listed, Outcomes, Value},
    sync::Shards,
};

/// Just one cache line.
#[repr(align(64))]
struct Slot {
    key: Key,
    value: Value,
}

pub(super) struct Table {
    shards: Shards<RwLock<HashTable<Slot>>>,
    bound: Option<u64>,
    /// Counted only under a bound, since all threads would share it.
    used: AtomicU64,
}

impl Table {
    pub(super) fn new(bound: Option<u64>) -> Self {
        Self { shards: Shards::new(|_, _| RwLock::default()), bound, used: AtomicU64::new(0) }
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
        let shard = self.shards.staggered(hash).read();
        shard.find(hash, |slot| slot.key.is(key)).map(|slot| slot.value.clone())
    }

    #[inline]
    pub(super) fn set(&self, key: Key, value: Value, guard: &Guard) -> Result<Outcomes, Error> {
        let hash = self.shards.hash(&key);
        let mut shard = self.shards.staggered(hash).write();
        let slot = shard.find_mut(hash, |slot| slot.key.is(&key));
        let old = slot.as_ref().map(|slot| &slot.value);
        if !guard.allows(old) {
            return Ok(Outcomes::single(false));
        }
        self.account(&key, old, Some(&value))?;
        let Some(slot) = slot else {
            shard.insert_unique(hash, Slot { key, value }, |slot| self.shards.hash(&slot.key));
            return Ok(Outcomes::single(true));
        };
        let old = mem::replace(&mut slot.value, value);
        // Freeing a large value takes a while, so readers do not wait for it.
        drop(shard);
        drop(old);
        Ok(Outcomes::single(true))
    }

    pub(super) fn delete(&self, key: &Key, guard: &Guard) -> bool {
        let hash = self.shards.hash(key);
        let mut shard = self.shards.staggered(hash).write();
        let (old, _) = match shard.find_entry(hash, |slot| slot.key.is(key)) {
            Ok(entry) if guard.allows(Some(&entry.get().value)) => entry.remove(),
            _ => return false,
        };
        let _ = self.account(key, Some(&old.value), None);
        let len = shard.len();
        if shard.num_buckets() > 8 * len + 64 {
            shard.shrink_to(2 * len, |slot| self.shards.hash(&slot.key));
        }
        drop(shard);
        true
    }

    pub(super) fn list(&self, shard: usize, prefix: &Key) -> Option<Vec<Listed>> {
        let shard = self.shards.nth(shard)?.read();
        Some(listed(shard.iter().map(|slot| (&slot.key, &slot.value)), prefix))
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
