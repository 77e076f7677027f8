use std::time::Duration;

use super::{Key, timestamp::millis};

/// Whether expiry events are on, and how they are kept. See [`TtlLayer::events`](crate::TtlLayer::events).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Events {
    pub(crate) start: Start,
    pub(crate) shadow_copies: bool,
    /// In milliseconds.
    pub(crate) retention: u64,
    pub(crate) capacity: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Start {
    Never,
    OnStartup,
    OnDemand,
}

impl Events {
    #[cfg(any(feature = "disk", feature = "redis"))]
    /// How long a stored event is kept even if nobody needs it, for groups and subscribers that are about to.
    pub(crate) const LINGER_MILLIS: u64 = 60_000;

    /// No events, at no cost. This is the default.
    pub const fn off() -> Self {
        Self {
            start: Start::Never,
            shadow_copies: true,
            retention: 7 * 86_400_000,
            capacity: 1_000_000,
        }
    }

    /// Events start with the service.
    pub const fn on_startup() -> Self {
        Self { start: Start::OnStartup, ..Self::off() }
    }

    /// Events start at the first write with a TTL, or the first subscription.
    pub const fn on_demand() -> Self {
        Self { start: Start::OnDemand, ..Self::off() }
    }

    /// Whether an event carries the value that expired, which takes a second copy of it. On by default.
    pub const fn shadow_copies(self, on: bool) -> Self {
        Self { shadow_copies: on, ..self }
    }

    /// How long an event waits for a group that has not had it. The default is 7 days.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention: millis(retention).min(super::Timestamp::NEVER.as_millis()), ..self }
    }

    /// How many events wait at most. The default is a million. Beyond that the oldest go, and
    /// whoever missed them is told.
    pub fn capacity(self, events: u32) -> Self {
        Self { capacity: events.max(1).into(), ..self }
    }
}

impl Default for Events {
    fn default() -> Self {
        Self::off()
    }
}

/// What [`Op::Subscribe`](super::Op::Subscribe) asks for.
#[derive(Clone, Debug, Default)]
pub struct Subscription {
    /// Only the events of keys that start with this.
    pub(crate) prefix: Key,
    pub(crate) group: Option<String>,
    pub(crate) lease: Option<Duration>,
    /// Whether a layer on the way has events on.
    pub(crate) allowed: bool,
}

impl Subscription {
    /// The name that the group is stored under. The same name in two keyspaces is two groups.
    pub(crate) fn group_key(&self) -> Option<Key> {
        let name = self.group.as_ref()?;
        Some(Key::new(
            [format!("{}:", self.prefix.len()).as_bytes(), &self.prefix, name.as_bytes()].concat(),
        ))
    }

    pub(crate) fn lease_millis(&self) -> u64 {
        self.lease.map_or(30_000, millis).clamp(1, super::Timestamp::NEVER.as_millis())
    }
}
