//! The keys that one follower must not serve, because it may differ from the authority.

use std::sync::atomic::{AtomicU64, Ordering};

use ahash::{HashMap, HashSet, RandomState};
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

/// Shared by all clones of a fanout. End a key's write only while holding that key's lock.
#[derive(Default)]
pub(super) struct StaleKeys {
    state: Mutex<State>,
    /// The state's version and two flags, so that a read needs no lock while nothing is going on.
    summary: AtomicU64,
}

const ANY_STALE: u64 = 1;
const ANY_WRITING: u64 = 2;
const FLAG_BITS: u32 = 2;

struct State {
    /// How many writes of each key are in progress, or reported and not yet followed.
    writing: HashMap<Key, usize>,
    /// Keys of which the follower missed a write.
    keys: HashSet<Key>,
    prefixes: Vec<StalePrefix>,
    version: Version,
    /// How often the follower had to start over.
    restarts: u64,
    /// When a key of each slot last stopped being stale. An earlier read may hold the stale value.
    corrected: [Version; SLOTS],
    hasher: RandomState,
}

impl StaleKeys {
    /// Take this before reading from the follower, for [`may_serve`](Self::may_serve) afterwards.
    #[inline]
    pub(super) fn version(&self) -> Version {
        Version(self.summary.load(Ordering::SeqCst) >> FLAG_BITS)
    }

    /// Whether the follower's answer about `key` can be used, if it was asked at `asked`.
    #[inline]
    pub(super) fn may_serve(&self, key: &Key, asked: Version) -> bool {
        self.summary.load(Ordering::SeqCst) == asked.0 << FLAG_BITS
            || self.state.lock().may_serve(key, asked)
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.summary.load(Ordering::SeqCst) & ANY_STALE == 0
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        self.state.lock().keys.iter().cloned().collect()
    }

    pub(super) fn prefixes(&self) -> Vec<StalePrefix> {
        self.state.lock().prefixes.clone()
    }

    /// Stops the follower from serving `key` while it is written.
    pub(super) fn begin_write<'a>(&'a self, key: &'a Key) -> PendingWrite<'a> {
        let restarts = self.change(|state| {
            *state.writing.entry(key.clone()).or_default() += 1;
            state.restarts
        });
        PendingWrite { stale: self, key, restarts, missed: true }
    }

    /// Notes that the follower now has the authority's value for `key`, or none.
    pub(super) fn remove_key(&self, key: &Key) {
        self.change(|state| {
            if state.keys.remove(key) {
                let slot = state.slot(key);
                state.corrected[slot] = state.next_version();
            }
        });
    }

    pub(super) fn add_prefix(&self, prefix: &Key) -> StalePrefix {
        self.change(|state| {
            if state.prefixes.len() == MAX_PREFIXES {
                state.make_all_stale();
            }
            state.add_prefix(prefix.clone())
        })
    }

    /// Takes back one entry. The same prefix stays stale if it was added again since.
    pub(super) fn remove_prefix(&self, removed: &StalePrefix) {
        self.change(|state| {
            state.prefixes.retain(|stale| stale.added != removed.added);
            state.corrected = [state.next_version(); SLOTS];
        });
    }

    /// Makes every copy stale, also those that the writes in progress will leave.
    pub(super) fn start_over(&self) {
        self.change(|state| {
            state.restarts += 1;
            state.make_all_stale();
        });
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        let any_stale = !state.keys.is_empty() || !state.prefixes.is_empty();
        let flags =
            u64::from(any_stale) * ANY_STALE + u64::from(!state.writing.is_empty()) * ANY_WRITING;
        self.summary.store(state.version.0 << FLAG_BITS | flags, Ordering::SeqCst);
        result
    }
}

impl State {
    fn may_serve(&self, key: &Key, asked: Version) -> bool {
        !self.writing.contains_key(key)
            && !self.keys.contains(key)
            && !self.prefixes.iter().any(|stale| key.starts_with(&stale.prefix))
            && self.corrected[self.slot(key)] <= asked
    }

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
            writing: HashMap::default(),
            restarts: 0,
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
    restarts: u64,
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
        self.stale.change(|state| {
            if let Some(others @ 1..) = state.writing.remove(self.key).map(|count| count - 1) {
                state.writing.insert(self.key.clone(), others);
            }
            if self.missed || self.restarts != state.restarts {
                state.add_key(self.key);
            }
        });
    }
}
