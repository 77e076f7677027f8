//! Recently read values, so that reading one again needs no trip to a blocking thread.

use ahash::RandomState;
use parking_lot::Mutex;
use quick_cache::{Weighter, unsync::Cache, unsync::DefaultLifecycle};

use crate::{
    protocol::{Key, Value},
    sync::Shards,
};

pub(super) struct Hot(Shards<Mutex<Shard>>);

struct Shard {
    values: Cache<Key, Value, Size, RandomState>,
    /// Odd while a commit that changes one of its keys is being written.
    version: u64,
}

#[derive(Clone)]
struct Size;

impl Weighter<Key, Value> for Size {
    fn weight(&self, key: &Key, value: &Value) -> u64 {
        const BOOKKEEPING: u64 = 320;
        key.len() as u64 + value.size() + BOOKKEEPING
    }
}

impl Hot {
    pub(super) fn new(bytes: u64) -> Self {
        Self(Shards::new(|count| {
            let values = Cache::with(
                bytes / count as u64,
                Size,
                RandomState::new(),
                DefaultLifecycle::default(),
            );
            Mutex::new(Shard { values, version: 0 })
        }))
    }

    fn shard(&self, key: &Key) -> &Mutex<Shard> {
        self.0.of(key.hash_code())
    }

    pub(super) fn get(&self, key: &Key) -> Option<Value> {
        self.shard(key).lock().values.get(key).cloned()
    }

    /// Keeps what `read` gives, unless a write overlapped it or it is a stream.
    pub(super) fn fill<E>(
        &self,
        key: &Key,
        read: impl FnOnce() -> Result<Option<Value>, E>,
    ) -> Result<Option<Value>, E> {
        let before = self.shard(key).lock().version;
        let found = read()?;
        let mut shard = self.shard(key).lock();
        if let Some(value) = found.as_ref().filter(|value| !value.is_stream())
            && shard.version == before
            && before.is_multiple_of(2)
        {
            shard.values.insert(key.clone(), value.clone());
        }
        Ok(found)
    }

    /// Call it before the commit, so that no read gets the old value after another got the new.
    pub(super) fn begin_write(&self, key: &Key) {
        let mut shard = self.shard(key).lock();
        shard.version |= 1;
        shard.values.remove(key);
    }

    pub(super) fn end_writes(&self) {
        for shard in self.0.iter() {
            let mut shard = shard.lock();
            shard.version += shard.version % 2;
        }
    }

    /// Empties it for good.
    pub(super) fn clear(&self) {
        for shard in self.0.iter() {
            let mut shard = shard.lock();
            shard.version |= 1;
            shard.values.clear();
        }
    }
}
