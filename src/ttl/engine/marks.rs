use std::sync::atomic::{AtomicU64, Ordering};

use ahash::HashMap;
use parking_lot::Mutex;

use crate::protocol::{Key, Timestamp};

/// The entries that were found expired, but that the store failed to remove.
///
/// A marked entry stays expired even if the clock steps back, and makes its event only once.
#[derive(Default)]
pub(in crate::ttl) struct ExpiredMarks {
    deadlines: Mutex<HashMap<Key, Timestamp>>,
    /// One more than the latest marked deadline, or zero if nothing is marked. A live entry has a
    /// later deadline unless the clock has stepped back, so reading it takes no look at the map.
    bound: AtomicU64,
}

impl ExpiredMarks {
    #[inline]
    pub(in crate::ttl) fn contains(&self, key: &Key, deadline: Timestamp) -> bool {
        deadline.as_millis() < self.bound.load(Ordering::Acquire) && self.look_up(key, deadline)
    }

    #[cold]
    fn look_up(&self, key: &Key, deadline: Timestamp) -> bool {
        self.deadlines.lock().get(key) == Some(&deadline)
    }

    /// Gives whether the mark is new.
    pub(super) fn insert(&self, key: &Key, deadline: Timestamp) -> bool {
        let mut deadlines = self.deadlines.lock();
        self.bound.fetch_max(deadline.as_millis() + 1, Ordering::AcqRel);
        deadlines.insert(key.clone(), deadline) != Some(deadline)
    }

    #[inline]
    pub(in crate::ttl) fn is_empty(&self) -> bool {
        self.bound.load(Ordering::Acquire) == 0
    }

    /// Call it once the marked entry is known to be gone.
    pub(super) fn remove(&self, key: &Key) {
        if !self.is_empty() {
            let mut deadlines = self.deadlines.lock();
            if deadlines.remove(key).is_some() && deadlines.is_empty() {
                *deadlines = HashMap::default();
                self.bound.store(0, Ordering::Release);
            }
        }
    }
}
