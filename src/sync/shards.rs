use std::{num::NonZero, sync::LazyLock, thread};

use crossbeam_utils::CachePadded;

/// Enough that two threads rarely meet in one. A power of two.
static COUNT: LazyLock<usize> = LazyLock::new(|| {
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    (threads * 8).next_power_of_two().clamp(64, 1024)
});

/// State that is split by the [hash](crate::Key::hash_code) of its keys, so that threads do not share cache lines.
pub(crate) struct Shards<T> {
    shards: Box<[CachePadded<T>]>,
}

impl<T> Shards<T> {
    /// `make` is told how many shards there are.
    pub(crate) fn new(make: impl Fn(usize) -> T) -> Self {
        Self { shards: (0..*COUNT).map(|_| CachePadded::new(make(*COUNT))).collect() }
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
