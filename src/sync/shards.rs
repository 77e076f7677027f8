use std::{num::NonZero, sync::LazyLock, thread};

use ahash::RandomState;
use crossbeam_utils::CachePadded;

use crate::protocol::Key;

/// Enough that two threads rarely meet in one. A power of two.
static COUNT: LazyLock<usize> = LazyLock::new(|| {
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    (threads * 8).next_power_of_two().clamp(64, 1024)
});

/// Keyed at random, so that chosen keys cannot pile up in one place.
///
/// The whole process has one key. The keys of one shard of records then lie in one or two shards of
/// `Memory`, which stay in the processor's cache while the sweeper works through them.
#[derive(Clone)]
pub(crate) struct KeyHasher(RandomState);

impl Default for KeyHasher {
    fn default() -> Self {
        static STATE: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(STATE.clone())
    }
}

impl KeyHasher {
    #[inline]
    pub(crate) fn hash(&self, key: &Key) -> u64 {
        self.0.hash_one(key)
    }
}

/// State that is split by key, so that threads do not share cache lines.
pub(crate) struct Shards<T> {
    shards: Box<[CachePadded<T>]>,
    hasher: KeyHasher,
}

impl<T> Shards<T> {
    /// `make` is given the hasher, and how many shards there are.
    pub(crate) fn new(make: impl Fn(&KeyHasher, usize) -> T) -> Self {
        let hasher = KeyHasher::default();
        Self {
            shards: (0..*COUNT).map(|_| CachePadded::new(make(&hasher, *COUNT))).collect(),
            hasher,
        }
    }

    #[inline]
    pub(crate) fn hash(&self, key: &Key) -> u64 {
        self.hasher.hash(key)
    }

    /// Picks by the middle bits: a hash table inside the shard uses the lowest and the highest.
    #[inline]
    pub(crate) fn of(&self, hash: u64) -> &T {
        self.at((hash >> 40) & 0xffff)
    }

    /// As [`of`](Self::of), but the last shard gets twice the share of the first.
    ///
    /// Hash tables with equal shares would all double at the same moment, and then all stand half
    /// empty. These take turns, so memory follows the entries evenly.
    #[inline]
    pub(crate) fn staggered(&self, hash: u64) -> &T {
        let x = (hash >> 40) & 0xffff;
        // Close to log2(1 + x), in units of 2^-16.
        self.at(x + ((x * (0x10000 - x) * 22_713) >> 32))
    }

    /// `fraction` is in units of 2^-16.
    #[inline]
    fn at(&self, fraction: u64) -> &T {
        &self.shards[(fraction as usize * self.shards.len()) >> 16]
    }

    pub(crate) fn nth(&self, index: usize) -> Option<&T> {
        self.shards.get(index).map(|shard| &**shard)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.shards.iter().map(|shard| &**shard)
    }
}
