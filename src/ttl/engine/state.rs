use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use super::{handle::StoreHandle, marks::ExpiredMarks, write_budget::WriteBudget};
use crate::{
    events::EventLog,
    protocol::{BoxStore, Capabilities, Extensions, Key, Kind, Lifespan, Timestamp, WriterId},
    sync::{Progress, Throttle},
    ttl::{index::Index, layer::TtlLayer},
};

/// What a service knows of its store, once the handshake is done.
///
/// Aligned so that its `Arc`'s count, which slow operations write, is not in a line that reads need.
#[repr(align(128))]
pub(in crate::ttl) struct Engine {
    /// Only ever cloned, so it is never ready and holds no permit. Its type is hidden, so that the
    /// engine is compiled once, and not again for each stack of layers.
    store: BoxStore,
    pub(in crate::ttl) layer: TtlLayer,
    pub(in crate::ttl) capabilities: Capabilities,
    pub(in crate::ttl) index: Index,
    pub(in crate::ttl) marks: ExpiredMarks,
    pub(in crate::ttl) log: Arc<EventLog>,
    pub(in crate::ttl) throttle: Throttle,
    pub(super) write_budget: WriteBudget,
    pub(super) has_used_tag_lists: AtomicBool,
}

impl Engine {
    pub(in crate::ttl) fn new(
        store: BoxStore,
        layer: TtlLayer,
        capabilities: Capabilities,
    ) -> Self {
        let clock = layer.clock.clone();
        let log = Arc::new(match capabilities.kind {
            Kind::Indexed { .. } => EventLog::in_store(store.clone(), clock),
            Kind::Plain | Kind::Native(_) => EventLog::in_memory(clock),
        });
        let (index, marks) = (Index::new(), ExpiredMarks::default());
        Self {
            store,
            layer,
            capabilities,
            index,
            marks,
            log,
            throttle: Throttle::default(),
            write_budget: WriteBudget::new(),
            has_used_tag_lists: AtomicBool::new(false),
        }
    }

    /// A clone of the store that holds no permit.
    pub(in crate::ttl) fn store(&self) -> BoxStore {
        self.store.clone()
    }

    /// A handle for a caller's operation. The expiry is left out, since it travels in the attributes.
    pub(in crate::ttl) fn handle(
        &self,
        store: BoxStore,
        extensions: Extensions,
        progress: Progress,
    ) -> StoreHandle {
        let mut extensions = extensions.without_expiry();
        extensions.set_context(self.capabilities.context.as_ref());
        StoreHandle::new(store, extensions, progress)
    }

    /// A handle for work that no caller waits for.
    pub(in crate::ttl) fn background_handle(&self) -> StoreHandle {
        self.handle(self.store(), Extensions::default(), Progress::committed())
    }

    /// How many store calls bulk work has in flight. A durable store shares a commit among them.
    pub(in crate::ttl) fn concurrency(&self) -> usize {
        if self.capabilities.hints.durable { 256 } else { 16 }
    }

    /// Whether the layer's clock decides the deadlines.
    #[inline]
    pub(in crate::ttl) fn uses_layers_clock(&self) -> bool {
        matches!(self.capabilities.kind, Kind::Plain | Kind::Indexed { own_clock: false })
    }

    /// Whether an entry has expired at `now`, or was found expired before the clock stepped back.
    #[inline]
    pub(in crate::ttl) fn is_expired(&self, key: &Key, lifespan: Lifespan, now: Timestamp) -> bool {
        lifespan.is_over(now) || self.marks.contains(key, lifespan.deadline())
    }

    /// Whether an entry must be read before it is replaced or removed: it may owe an event, or be on a
    /// list of tagged keys.
    #[inline]
    pub(in crate::ttl) fn must_read_first(&self, key: &Key) -> bool {
        self.log.covers(key) || self.has_used_tag_lists.load(Relaxed)
    }

    /// What to stamp on the values of a write. If one of `keys` may owe an event, each stays in this service's records, so
    /// that no other service on the store reclaims it first.
    #[inline]
    pub(in crate::ttl) fn writer<'a>(&self, keys: impl IntoIterator<Item = &'a Key>) -> WriterId {
        if self.capabilities.hints.due_index
            && !keys.into_iter().any(|key| self.must_read_first(key))
        {
            return self.index.writer.leaving_it_to_the_store();
        }
        self.index.writer
    }

    /// Whether the layer keeps the store's tag index, as lists in the store.
    pub(in crate::ttl) fn keeps_tag_lists(&self) -> bool {
        self.capabilities.kind == Kind::Plain && !self.capabilities.tags
    }
}
