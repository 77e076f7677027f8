//! The loads that are under way, so that callers share one and a write can overrule it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering},
};

use ahash::HashMap;
use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::OnceCell;

use super::cycles::Id;
use crate::{
    protocol::{Error, Key, Labels, Op, Writes},
    sync::{KeyLocks, Shards},
};

pub(in crate::client) struct Flights {
    /// Lets a write skip the look-up while nothing is being loaded.
    count: AtomicUsize,
    by_key: Shards<Mutex<HashMap<Key, Joined>>>,
    /// Held while a loaded value is being stored, so that no delete can overtake it.
    pub(in crate::client) storing: KeyLocks,
}

impl Default for Flights {
    fn default() -> Self {
        let by_key = Shards::new(|_| Mutex::default());
        Self { count: AtomicUsize::new(0), by_key, storing: KeyLocks::default() }
    }
}

#[derive(Default)]
struct Joined {
    /// The newest flight. Any earlier one is finished or overruled.
    flight: Arc<Flight>,
    /// The callers in all the flights of this key.
    callers: usize,
}

#[derive(Default)]
pub(super) struct Flight {
    /// If the caller that is filling this is dropped or panics, the next one takes over.
    pub(super) outcome: OnceCell<FlightOutcome>,
    pub(super) id: Id,
    /// Those that the value will be stored with. They are set before the loader starts.
    pub(super) labels: Mutex<Labels>,
    overruled: AtomicBool,
}

/// How a flight ended.
#[derive(Clone)]
pub(super) struct FlightOutcome {
    pub(super) result: Result<Loaded, Error>,
    /// Made just before the loader started.
    pub(super) began: Id,
    /// Whether a removal elsewhere overruled the load, at some time after it `began`.
    pub(super) overruled: bool,
}

/// What a flight gives its callers.
#[derive(Clone)]
pub(in crate::client) struct Loaded {
    pub(in crate::client) value: Bytes,
    /// Why the value may not be in the store.
    pub(in crate::client) unstored: Option<Error>,
}

impl Flight {
    pub(super) fn is_overruled(&self) -> bool {
        self.overruled.load(Ordering::SeqCst)
    }
}

impl Flights {
    fn shard(&self, key: &Key) -> MutexGuard<'_, HashMap<Key, Joined>> {
        self.by_key.of(key.hash_code()).lock()
    }

    pub(super) fn join<'a>(&'a self, key: &'a Key) -> Joining<'a> {
        let mut by_key = self.shard(key);
        let joined = by_key.entry(key.clone()).or_default();
        // What a finished or overruled load gives is too old for a caller that comes now.
        if joined.flight.outcome.initialized() || joined.flight.is_overruled() {
            joined.flight = Arc::default();
        }
        joined.callers += 1;
        let flight = Arc::clone(&joined.flight);
        self.count.fetch_add(1, Ordering::SeqCst);
        Joining { flights: self, key, flight }
    }

    #[inline]
    pub(in crate::client) fn any(&self) -> bool {
        self.count.load(Ordering::SeqCst) > 0
    }

    /// Stops the loads of the keys that `op` changes from storing their values. Gives the hashes of
    /// those that are being stored already, which `op` must wait for.
    pub(in crate::client) fn overrule(&self, op: &Op) -> Vec<u64> {
        match op.describe().writes {
            Writes::Nothing => Vec::new(),
            Writes::Prefix(prefix) => self.overrule_where(|key, _| key.starts_with(prefix)),
            writes @ (Writes::Key(_) | Writes::Keys(_)) => {
                let overrule = |&key| self.overrule_one(key, self.shard(key).get(key)?);
                writes.keys().iter().filter_map(overrule).collect()
            }
        }
    }

    /// As [`overrule`](Self::overrule), for the loads with `tag` of the keys that start with `prefix`.
    pub(in crate::client) fn overrule_tagged(&self, prefix: &Key, tag: &Key) -> Vec<u64> {
        self.overrule_where(|key, flight| {
            key.starts_with(prefix) && flight.labels.lock().has_tag(tag)
        })
    }

    fn overrule_where(&self, is_changed: impl Fn(&Key, &Flight) -> bool) -> Vec<u64> {
        let mut storing = Vec::new();
        for shard in self.by_key.iter().map(Mutex::lock) {
            let changed = shard.iter().filter(|(key, joined)| is_changed(key, &joined.flight));
            storing.extend(changed.filter_map(|(key, joined)| self.overrule_one(key, joined)));
        }
        storing
    }

    fn overrule_one(&self, key: &Key, joined: &Joined) -> Option<u64> {
        joined.flight.overruled.store(true, Ordering::SeqCst);
        Some(key.hash_code()).filter(|&hash| self.storing.try_lock(hash).is_none())
    }
}

/// One caller's part in a flight.
pub(super) struct Joining<'a> {
    flights: &'a Flights,
    key: &'a Key,
    pub(super) flight: Arc<Flight>,
}

impl Drop for Joining<'_> {
    fn drop(&mut self) {
        self.flights.count.fetch_sub(1, Ordering::SeqCst);
        let mut by_key = self.flights.shard(self.key);
        if let Some(joined) = by_key.get_mut(self.key) {
            joined.callers -= 1;
            if joined.callers == 0 {
                by_key.remove(self.key);
            }
        }
    }
}
