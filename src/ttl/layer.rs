use std::time::Duration;

use crate::{
    protocol::{Error, Events, Extensions},
    time::{Clock, Expiry, SharedClock, Staged, Terms},
};

/// Makes the entries of a store expire.
///
/// Unlike a cache, it owns no values: each deadline is written with its value, so it holds after a
/// restart and for every instance that shares the store. Expiry is decided on each read, and a
/// background task reclaims what nobody reads.
///
/// ```
/// use std::time::Duration;
/// use tower::Layer;
/// use tower_ttl::{Kv, TtlLayer, store::Memory};
///
/// let layer = TtlLayer::new(Duration::from_secs(60)).max_ttl(Duration::from_secs(3600));
/// let kv = Kv::new(layer.layer(Memory::new()));
/// ```
///
/// Each service that the layer makes has its own records, locks and sweeper, which its clones
/// share. The sweeper needs a Tokio runtime with timers, and starts as soon as there is one.
#[derive(Clone, Debug)]
pub struct TtlLayer {
    pub(super) default: Expiry,
    pub(super) cap: Terms,
    pub(super) max_stream_len: u64,
    pub(super) clock: SharedClock,
    pub(super) events: Events,
}

impl TtlLayer {
    /// A layer that gives `default` to each write that names no expiry of its own.
    pub fn new(default: impl Into<Expiry>) -> Self {
        Self {
            default: default.into(),
            cap: Terms::NEVER,
            max_stream_len: u64::MAX,
            clock: SharedClock::default(),
            events: Events::off(),
        }
    }

    /// Takes the time from `clock` rather than from the system.
    ///
    /// Redis and Postgres keep their own time, and so does a `TtlLayer` further down. They ignore
    /// `clock`, and the service logs a warning. With the feature `testing`, it prints that warning if
    /// no `tracing` subscriber would get it.
    #[must_use]
    pub fn clock(self, clock: impl Clock) -> Self {
        self.shared_clock(SharedClock::new(clock))
    }

    /// As [`clock`](Self::clock), with the clock that another layer gave in its
    /// [`Hello`](crate::protocol::Hello).
    #[must_use]
    #[doc(hidden)]
    pub fn shared_clock(mut self, clock: SharedClock) -> Self {
        self.clock = clock;
        self
    }

    /// Caps every expiry, `Never` and `Idle` too, counted from the write.
    #[must_use]
    pub fn max_ttl(mut self, max: Duration) -> Self {
        self.cap = Terms::after(max);
        self
    }

    /// Turns on the events that [`Kv::expirations`](crate::Kv::expirations) gives.
    #[must_use]
    pub fn events(mut self, events: Events) -> Self {
        self.events = events;
        self
    }

    /// Refuses a stream that is longer than `bytes`. By default there is no cap.
    #[must_use]
    pub fn max_stream_len(mut self, bytes: u64) -> Self {
        self.max_stream_len = bytes;
        self
    }

    /// Chooses the expiry of a write.
    #[inline]
    pub(super) fn stage(&self, extensions: &Extensions) -> Result<Staged, Error> {
        extensions.choose_expiry(self.default, self.cap)
    }
}
