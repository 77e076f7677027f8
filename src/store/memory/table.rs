//! The entries of a `Memory` that never evicts.

use std::{
    hint, mem,
    sync::atomic::{AtomicU64, Ordering},
};

use hashbrown::HashTable;
use parking_lot::{RwLock, RwLockWriteGuard};

use super::{
    earliest::Earliest,
    entry::{listed, weight},
    order::Order,
    tags::TagIndex,
};
use crate::{
    protocol::{Error, Guard, Key, Listed, Outcomes, Timestamp, Value},
    sync::Shards,
};

/// Just one cache line.
#[repr(align(64))]
struct Slot {
    key: Key,
    value: Value,
}

#[derive(Default)]
struct Shard {
    slots: HashTable<Slot>,
    earliest: Earliest,
    order: Order,
}

impl Slot {
    fn hash(&self) -> u64 {
        self.key.hash_code()
    }

    /// The key's bytes and the value's are each a cache miss away. Touching the value first lets the
    /// two misses overlap.
    #[inline]
    fn has_key(&self, key: &Key) -> bool {
        hint::black_box(self.value.payload().and_then(|payload| payload.first().copied()));
        self.key.is(key)
    }
}

impl Shard {
    /// Adds a key that is not there yet, and gives its bucket.
    #[inline]
    fn insert(&mut self, hash: u64, slot: Slot) -> usize {
        if self.slots.len() == self.slots.capacity() {
            self.slots.reserve(1, Slot::hash);
            self.reindex();
        }
        self.order.add(&slot.key);
        self.slots.insert_unique(hash, slot, Slot::hash).bucket_index()
    }

    /// Call it whenever the slots may have moved to other buckets.
    #[cold]
    fn reindex(&mut self) {
        self.earliest = Earliest::new(self.slots.num_buckets());
        for bucket in self.slots.iter_buckets() {
            if let Some(due) = self.slots.get_bucket(bucket).and_then(|slot| slot.value.due()) {
                self.earliest.note(bucket, due);
            }
        }
    }

    fn due(&mut self, now: Timestamp) -> Vec<Listed> {
        let mut listed = Vec::new();
        self.earliest.search(now, |bucket| {
            let slot = self.slots.get_bucket(bucket)?;
            let due = slot.value.due()?;
            if due <= now {
                listed.push(Listed { key: slot.key.clone(), deadline: Some(due) });
            }
            Some(due)
        });
        listed
    }

    #[inline]
    fn find(&self, hash: u64, key: &Key) -> Option<&Slot> {
        self.slots.find(hash, |slot| slot.has_key(key))
    }

    fn scan(&self, prefix: &Key) -> Vec<Listed> {
        listed(self.slots.iter().map(|slot| (&slot.key, &slot.value)), prefix)
    }
}

pub(super) struct Table {
    shards: Shards<RwLock<Shard>>,
    bound: Option<u64>,
    /// Counted only under a bound, since all threads would share it.
    used: AtomicU64,
    pub(super) tags: TagIndex,
}

impl Table {
    pub(super) fn new(bound: Option<u64>) -> Self {
        Self {
            shards: Shards::new(|_| RwLock::default()),
            bound,
            used: AtomicU64::new(0),
            tags: TagIndex::default(),
        }
    }

    pub(super) fn bound(&self) -> Option<u64> {
        self.bound
    }

    pub(super) fn used(&self) -> Option<u64> {
        self.bound.map(|_| self.used.load(Ordering::Relaxed))
    }

    pub(super) fn len(&self) -> usize {
        self.shards.iter().map(|shard| shard.read().slots.len()).sum()
    }

    #[inline]
    pub(super) fn get(&self, key: &Key) -> Option<Value> {
        let hash = key.hash_code();
        let shard = self.shards.staggered(hash).read();
        shard.find(hash, key).map(|slot| slot.value.clone())
    }

    #[inline]
    pub(super) fn set(&self, key: Key, value: Value, guard: &Guard) -> Result<Outcomes, Error> {
        let (hash, due) = (key.hash_code(), value.due());
        let mut shard = self.shards.staggered(hash).write();
        let entry = shard.slots.find_entry(hash, |slot| slot.has_key(&key)).ok();
        let old = entry.as_ref().map(|entry| &entry.get().value);
        if !guard.allows(old) {
            return Ok(Outcomes::single(false));
        }
        self.account(&key, old, Some(&value))?;
        self.tags.replace(&key, old, Some(&value));
        let (bucket, old) = match entry {
            Some(mut entry) => {
                (entry.bucket_index(), Some(mem::replace(&mut entry.get_mut().value, value)))
            }
            None => (shard.insert(hash, Slot { key, value }), None),
        };
        if let Some(due) = due {
            shard.earliest.note(bucket, due);
        }
        // Freeing a large value takes a while, so readers do not wait for it.
        drop(shard);
        drop(old);
        Ok(if due.is_some() { Outcomes::indexed() } else { Outcomes::single(true) })
    }

    /// Gives the value, so that it is freed with no lock held.
    #[inline]
    pub(super) fn remove_if(
        &self,
        key: &Key,
        allows: impl FnOnce(&Value) -> bool,
    ) -> Option<Value> {
        let hash = key.hash_code();
        let mut shard = self.shards.staggered(hash).write();
        let entry = shard.slots.find_entry(hash, |slot| slot.has_key(key)).ok()?;
        if !allows(&entry.get().value) {
            return None;
        }
        let (old, _) = entry.remove();
        shard.order.remove(key);
        let _ = self.account(key, Some(&old.value), None);
        self.tags.replace(key, Some(&old.value), None);
        let len = shard.slots.len();
        if shard.slots.num_buckets() > 8 * len + 64 {
            shard.slots.shrink_to(2 * len, Slot::hash);
            shard.reindex();
        }
        Some(old.value)
    }

    /// The entries of one shard that are due at `now`.
    pub(super) fn due(&self, shard: usize, now: Timestamp) -> Option<Vec<Listed>> {
        let shard = self.shards.nth(shard)?;
        let may_be_due = shard.read().earliest.may_be_due(now);
        Some(if may_be_due { shard.write().due(now) } else { Vec::new() })
    }

    pub(super) fn list(&self, shard: usize, prefix: &Key) -> Option<Vec<Listed>> {
        let shard = self.shards.nth(shard)?;
        if prefix.is_empty() {
            return Some(shard.read().scan(prefix));
        }
        let mut shard = shard.write();
        let Shard { slots, order, .. } = &mut *shard;
        order.demand(slots.iter().map(|slot| &slot.key));
        let shard = RwLockWriteGuard::downgrade(shard);
        let Some(keys) = shard.order.starting_with(prefix) else { return Some(shard.scan(prefix)) };
        let slots = keys.filter_map(|key| shard.find(key.hash_code(), key));
        Some(listed(slots.map(|slot| (&slot.key, &slot.value)), prefix))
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
