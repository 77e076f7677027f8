//! The entries of a `Memory` that evicts.

use ahash::RandomState;
use parking_lot::RwLock;
use quick_cache::{Lifecycle, Weighter, unsync::Cache};

use super::{
    entry::{listed, weight},
    tags::TagIndex,
};
use crate::protocol::{Error, Evicted, Guard, Key, Listed, Outcomes, Value};

/// The cache would drop a larger entry without a word, and the old value with it.
const LARGEST_SHARE: f64 = 0.97;

/// One cache rather than shards, so that a single value may take nearly all of the bound.
pub(super) struct Evicting {
    cache: RwLock<Cache<Key, Value, Policy, RandomState, Policy>>,
    pub(super) tags: TagIndex,
}

#[derive(Clone)]
struct Policy;

impl Weighter<Key, Value> for Policy {
    fn weight(&self, key: &Key, value: &Value) -> u64 {
        weight(key, value)
    }
}

impl Lifecycle<Key, Value> for Policy {
    type RequestState = Vec<Evicted>;

    fn on_evict(&self, evicted: &mut Vec<Evicted>, key: Key, value: Value) {
        evicted.push(Evicted { key, value: Some(value) });
    }
}

impl Evicting {
    pub(super) fn new(bound: u64) -> Self {
        let cache = RwLock::new(Cache::with(bound, Policy, RandomState::new(), Policy));
        Self { cache, tags: TagIndex::default() }
    }

    pub(super) fn bound(&self) -> u64 {
        self.cache.read().capacity()
    }

    pub(super) fn used(&self) -> u64 {
        self.cache.read().weight()
    }

    pub(super) fn len(&self) -> usize {
        self.cache.read().len()
    }

    pub(super) fn get(&self, key: &Key) -> Option<Value> {
        self.cache.read().get(key).cloned()
    }

    pub(super) fn set(&self, key: Key, value: Value, guard: &Guard) -> Result<Outcomes, Error> {
        let mut cache = self.cache.write();
        if !guard.is_always() && !guard.allows(cache.peek(&key)) {
            return Ok(Outcomes::single(false));
        }
        if weight(&key, &value) > (cache.capacity() as f64 * LARGEST_SHARE) as u64 {
            return Err(Error::Full);
        }
        let mut evicted = Vec::new();
        self.tags.replace(&key, cache.peek(&key), Some(&value));
        cache.insert_with_lifecycle(key.clone(), value, &mut evicted);
        // The value that was replaced is reported too.
        if cache.contains_key(&key) {
            evicted.retain(|evicted| evicted.key != key);
        }
        evicted.iter().for_each(|gone| self.tags.replace(&gone.key, gone.value.as_ref(), None));
        Ok(Outcomes::single(true).evicting(evicted))
    }

    pub(super) fn remove_if(
        &self,
        key: &Key,
        allows: impl FnOnce(&Value) -> bool,
    ) -> Option<Value> {
        let mut cache = self.cache.write();
        let (_, value) = cache.remove_if(key, allows)?;
        self.tags.replace(key, Some(&value), None);
        Some(value)
    }

    pub(super) fn list(&self, prefix: &Key) -> Vec<Listed> {
        listed(self.cache.read().iter(), prefix)
    }
}
