//! The keys that one follower must not serve, because it may differ from the authority.

use ahash::{HashSet, RandomState};
use parking_lot::Mutex;

use crate::protocol::Key;

/// Past either limit the whole follower counts as stale, which takes no more memory.
const MAX_KEYS: usize = 1024;
const MAX_PREFIXES: usize = 64;

/// Keys that share a slot only cost each other an occasional read from the next target.
const SLOTS: usize = 256;

/// A point in the history of one [`StaleKeys`].
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) struct Version(u64);

/// A prefix whose keys are stale until the follower is cleared of them.
#[derive(Clone)]
pub(super) struct StalePrefix {
    pub(super) prefix: Key,
    added: Version,
}

/// Shared by all clones of a fanout. Change a key's state only while holding that key's lock.
#[derive(Default)]
pub(super) struct StaleKeys(Mutex<State>);

struct State {
    /// Keys with a write in progress, which the authority may yet refuse.
    writing: HashSet<Key>,
    /// Keys of which the follower missed a write.
    keys: HashSet<Key>,
    prefixes: Vec<StalePrefix>,
    version: Version,
    /// When a key of each slot last stopped being stale. An earlier read may hold the stale value.
    corrected: [Version; SLOTS],
    hasher: RandomState,
}

impl StaleKeys {
    /// Take this before reading from the follower, for [`may_serve`](Self::may_serve) afterwards.
    pub(super) fn version(&self) -> Version {
        self.0.lock().version
    }

    /// Whether the follower's answer about `key` can be used, if it was asked at `asked`.
    pub(super) fn may_serve(&self, key: &Key, asked: Version) -> bool {
        let state = self.0.lock();
        !state.writing.contains(key)
            && !state.keys.contains(key)
            && !state.prefixes.iter().any(|stale| key.starts_with(&stale.prefix))
            && state.corrected[state.slot(key)] <= asked
    }

    pub(super) fn is_empty(&self) -> bool {
        let state = self.0.lock();
        state.keys.is_empty() && state.prefixes.is_empty()
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        self.0.lock().keys.iter().cloned().collect()
    }

    pub(super) fn prefixes(&self) -> Vec<StalePrefix> {
        self.0.lock().prefixes.clone()
    }

    /// Stops the follower from serving `key` while it is written.
    pub(super) fn begin_write<'a>(&'a self, key: &'a Key) -> PendingWrite<'a> {
        self.0.lock().writing.insert(key.clone());
        PendingWrite { stale: self, key, missed: true }
    }

    /// Notes that the follower now has the authority's value for `key`, or none.
    pub(super) fn remove_key(&self, key: &Key) {
        let mut state = self.0.lock();
        if state.keys.remove(key) {
            let slot = state.slot(key);
            state.corrected[slot] = state.next_version();
        }
    }

    pub(super) fn add_prefix(&self, prefix: &Key) -> StalePrefix {
        let mut state = self.0.lock();
        if state.prefixes.len() == MAX_PREFIXES {
            state.make_all_stale();
        }
        state.add_prefix(prefix.clone())
    }

    /// Takes back one entry. The same prefix stays stale if it was added again since.
    pub(super) fn remove_prefix(&self, removed: &StalePrefix) {
        let mut state = self.0.lock();
        state.prefixes.retain(|stale| stale.added != removed.added);
        state.corrected = [state.next_version(); SLOTS];
    }
}

impl State {
    fn slot(&self, key: &Key) -> usize {
        self.hasher.hash_one(key) as usize % SLOTS
    }

    fn next_version(&mut self) -> Version {
        self.version.0 += 1;
        self.version
    }

    fn add_key(&mut self, key: &Key) {
        self.keys.insert(key.clone());
        if self.keys.len() > MAX_KEYS {
            self.make_all_stale();
        }
    }

    fn add_prefix(&mut self, prefix: Key) -> StalePrefix {
        let stale = StalePrefix { prefix, added: self.next_version() };
        self.prefixes.push(stale.clone());
        stale
    }

    fn make_all_stale(&mut self) {
        self.keys.clear();
        self.prefixes.clear();
        self.add_prefix(Key::default());
    }
}

impl Default for State {
    fn default() -> Self {
        Self {
            writing: HashSet::default(),
            keys: HashSet::default(),
            prefixes: Vec::new(),
            version: Version::default(),
            corrected: [Version::default(); SLOTS],
            hasher: RandomState::new(),
        }
    }
}

/// A write of one key to one follower. Dropping it unfinished makes the key stale, so a panic or a
/// runtime that shuts down counts as a missed write too.
pub(super) struct PendingWrite<'a> {
    stale: &'a StaleKeys,
    key: &'a Key,
    missed: bool,
}

impl PendingWrite<'_> {
    /// The follower now has the authority's value, or none.
    pub(super) fn in_line(mut self) {
        self.stale.remove_key(self.key);
        self.missed = false;
    }

    /// The authority's value did not change, so the key is stale only if it was before.
    pub(super) fn unchanged(mut self) {
        self.missed = false;
    }
}

impl Drop for PendingWrite<'_> {
    fn drop(&mut self) {
        let mut state = self.stale.0.lock();
        state.writing.remove(self.key);
        if self.missed {
            state.add_key(self.key);
        }
    }
}
