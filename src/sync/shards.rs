use std::{num::NonZero, sync::LazyLock, thread};

use ahash::RandomState;
use crossbeam_utils::CachePadded;

/// Enough that two threads rarely meet in one. A power of two.
static COUNT: LazyLock<usize> = LazyLock::new(|| {
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    (threads * 8).next_power_of_two().clamp(64, 1024)
});

/// State that is split by key, so that threads do not share cache lines.
pub(crate) struct Shards<T> {
    shards: Box<[CachePadded<T>]>,
    /// Keyed at random, so that chosen keys cannot pile up in one place.
    hasher: RandomState,
}

impl<T> Shards<T> {
    /// `make` is told how many shards there are.
    pub(crate) fn new(make: impl Fn(usize) -> T) -> Self {
        let shards = (0..*COUNT).map(|_| CachePadded::new(make(*COUNT))).collect();
        Self { shards, hasher: RandomState::new() }
    }

    #[inline]
    pub(crate) fn hash(&self, key: &[u8]) -> u64 {
        self.hasher.hash_one(key)
    }

    /// Picks by the middle bits: a hash table inside the shard uses the lowest and the highest.
    #[inline]
    pub(crate) fn of(&self, hash: u64) -> &T {
        &self.shards[(hash >> 40) as usize & (self.shards.len() - 1)]
    }

    pub(crate) fn nth(&self, index: usize) -> Option<&T> {
        self.shards.get(index).map(|shard| &**shard)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.shards.iter().map(|shard| &**shard)
    }
}

impl<T: Default> Default for Shards<T> {
    fn default() -> Self {
        Self::new(|_| T::default())
    }
}
