//! What the clones of a fanout share.

use std::sync::Arc;

use tokio::{
    sync::{Mutex, RwLock},
    time::Instant,
};

use super::stale::StaleKeys;
use crate::{protocol::BoxStore, sync::KeyLocks};

#[derive(Clone)]
pub(super) struct Target {
    pub(super) name: Arc<str>,
    pub(super) store: BoxStore,
    pub(super) repairable: bool,
    pub(super) stale: Arc<StaleKeys>,
}

/// Keeps the writes through all clones of a fanout in the same order on every target.
#[derive(Default)]
pub(super) struct Locks {
    pub(super) keys: KeyLocks,
    /// Held for writing by `Clear`, and for reading while a value is copied between targets.
    pub(super) clearing: RwLock<()>,
    /// When stale copies were last dropped in the background. Locked during that work.
    pub(super) last_catch_up: Arc<Mutex<Option<Instant>>>,
}
