//! The handshake, in which a store says what it does.

use std::{any::Any, fmt, sync::Arc, time::Duration};

use super::OpSet;
use crate::time::{Expiry, SharedClock};

/// The question behind [`Op::Hello`](super::Op::Hello).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Hello {
    /// The clock of the layer that asks, or `None` if no layer asks.
    pub clock: Option<SharedClock>,
}

/// What a store says of itself. The default is a plain store that claims nothing.
///
/// ```
/// use tower_ttl::{Response, protocol::{Capabilities, Kind}};
///
/// let mut ours = Capabilities::new(Kind::Indexed { own_clock: false });
/// ours.hints.durable = true;
/// let answer = Response::from(ours);
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Capabilities {
    /// Which work the store takes over from the layer.
    pub kind: Kind,
    /// It checks the [`Guard`](super::Guard) of a `Set` or a `Delete` atomically with the write, so
    /// [`Kv`](crate::Kv) may send it conditions with no layer above.
    pub guards: bool,
    /// It answers [`Op::Upload`](super::Op::Upload), and keeps the streams that it is given.
    pub streams: bool,
    /// It is a plain store that answers [`Op::Tagged`](super::Op::Tagged) from the
    /// [labels](super::Value::labels) of its values. In any other plain store, the layer keeps lists.
    pub tags: bool,
    /// How many bytes of [`MAX_KEY_LEN`](super::MAX_KEY_LEN) it takes for itself, as a prefix does.
    /// It takes as many of [`MAX_TAG_LEN`](super::MAX_TAG_LEN).
    pub reserved_key_len: u64,
    /// It is a plain or an indexed store that other processes write too, so it is sent
    /// [`Op::Watch`](super::Op::Watch). One with a clock of its own counts as shared anyway.
    pub shared: bool,
    /// What makes the layer faster on it. No hint changes a result.
    pub hints: Hints,
    /// The expiry that it gives to a write that names none, if it is a layer.
    pub default_expiry: Option<Expiry>,
    /// The longest that it lets a value live, if it is a layer with such a cap.
    pub max_ttl: Option<Duration>,
    /// The clock that it takes its time from, if that is in this process.
    pub clock: Option<SharedClock>,
    /// What the layer that asked sends back with each request to a native store, in
    /// [`Extensions::context`](super::Extensions::context). It lives as long as that layer's service.
    pub context: Option<StoreContext>,
}

impl Capabilities {
    /// Those of a store of this kind. A native one checks guards.
    pub fn new(kind: Kind) -> Self {
        Self { guards: matches!(kind, Kind::Native(_)), kind, ..Self::default() }
    }

    /// Those of a native store that answers every operation and keeps streams, such as a layer.
    pub fn complete() -> Self {
        Self { streams: true, ..Self::new(Kind::Native(OpSet::ALL)) }
    }

    /// Whether the store makes entries expire by itself, so that it may be sent a TTL.
    pub fn enforces_expiry(&self) -> bool {
        matches!(self.kind, Kind::Native(_))
    }
}

/// The three kinds of store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// It answers `Get`, `Set` and `Delete`, and knows nothing of time. The layer does everything
    /// else under its key locks, and keeps a record of each deadline.
    #[default]
    Plain,
    /// It answers `Get`, `Read`, `Commit`, `Due`, `Tagged`, `Keys` and `Log`. The layer decides every
    /// rule, and keeps nothing in memory for a key.
    Indexed {
        /// Whether the store gives the time, as one that is shared between machines must. The layer
        /// then ignores its own clock, and reads with `Read` alone.
        own_clock: bool,
    },
    /// It makes entries expire by itself, on its own clock, and answers these operations atomically.
    /// They must include [`OpSet::NATIVE_MINIMUM`]. The layer stages the expiry, passes these
    /// operations on, and builds the others, except `Atomic`, `Tagged` and those for events. A store
    /// that answers `Tagged` keeps each write's [labels](super::Extensions::labels), and answers `Copy`
    /// and `Move` too, since the layer cannot see labels to carry them. It answers a read
    /// [with the content type](super::Value::with_content_type) among them.
    Native(OpSet),
}

/// Facts about a store that only affect speed.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Hints {
    /// It may refuse a write with [`Error::Full`](super::Error::Full). The layer then reclaims
    /// what is due and tries once more.
    pub bounded: bool,
    /// Its writes are costly, so an idle renewal of under 1% is not worth one.
    pub durable: bool,
    /// It is a plain store that answers [`Op::DeleteDue`](super::Op::DeleteDue), which saves the
    /// sweeper a get and a delete for each key while events are off.
    pub bulk_delete: bool,
    /// It is a plain store that answers [`Op::Due`](super::Op::Due), in any order, with the values
    /// that are [due](super::Value::due). The layer keeps no record of a write that the store says it
    /// has [indexed](super::Outcomes::indexed).
    pub due_index: bool,
    /// It is a plain store that checks guards, keeps each [`Value`](super::Value) as it is, and answers
    /// at once. The layer then tries a short way first, at the risk of reading a key twice.
    pub in_memory: bool,
}

/// State that a store keeps for one service above it. See [`Capabilities::context`].
#[derive(Clone)]
pub struct StoreContext(Arc<dyn Any + Send + Sync>);

impl StoreContext {
    /// Wraps `state`.
    pub fn new(state: Arc<impl Any + Send + Sync>) -> Self {
        Self(state)
    }

    /// The state, if it is a `T`.
    pub fn downcast<T: Any + Send + Sync>(self) -> Option<Arc<T>> {
        self.0.downcast().ok()
    }

    /// Whether this wraps `state`.
    #[inline]
    pub fn is<T>(&self, state: &Arc<T>) -> bool {
        std::ptr::addr_eq(Arc::as_ptr(&self.0), Arc::as_ptr(state))
    }
}

impl fmt::Debug for StoreContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreContext").finish_non_exhaustive()
    }
}
