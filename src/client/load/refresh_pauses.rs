//! Keeps frequent hits from checking the TTL of the same key again and again.

use std::{sync::OnceLock, time::Duration};

use quick_cache::sync::Cache;
use tokio::time::Instant;

use crate::protocol::Key;

/// The pause after a refresh that did not help, and the longest pause between TTL checks on a
/// shared store.
pub(super) const PAUSE: Duration = Duration::from_secs(1);
/// How many keys are remembered. A forgotten key only costs one more TTL check.
const MAX_KEYS: usize = 16_384;

/// For each key, the time until which a hit does not check the TTL.
#[derive(Default)]
pub(in crate::client) struct Refreshes(OnceLock<Cache<Key, Instant>>);

impl Refreshes {
    fn pauses(&self) -> &Cache<Key, Instant> {
        self.0.get_or_init(|| Cache::new(MAX_KEYS))
    }

    pub(super) fn is_paused(&self, key: &Key) -> bool {
        self.pauses().get(key).is_some_and(|until| Instant::now() < until)
    }

    pub(super) fn pause(&self, key: &Key, length: Duration) {
        self.pauses().insert(key.clone(), Instant::now() + length.min(PAUSE));
    }
}
