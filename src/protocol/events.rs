use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Key, RESERVED_PREFIX};
use crate::time::{Timestamp, millis};

/// Whether expiry events are on, and how they are kept. See [`TtlLayer::events`](crate::TtlLayer::events).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Events {
    pub(crate) start: Start,
    settings: LogSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Start {
    Never,
    OnStartup,
    OnDemand,
}

/// The settings of [`Events`], as a store gets them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogSettings {
    /// Whether an event carries the value that expired.
    pub shadow_copies: bool,
    /// How long an event waits for a group.
    pub retention_millis: u64,
    /// How many events wait at most.
    pub capacity: u64,
    /// How many bytes their keys and values may add up to.
    pub capacity_bytes: u64,
    /// Only keys that start with one of these make events. `None` stands for every key.
    pub only: Option<Vec<Vec<u8>>>,
}

impl LogSettings {
    /// How long a store keeps an event that nobody needs, for a group that is about to join, and for
    /// subscribers in other instances.
    pub const LINGER_MILLIS: u64 = 60_000;

    /// Whether an entry under `key` makes an event.
    pub fn covers(&self, key: &[u8]) -> bool {
        !key.starts_with(RESERVED_PREFIX)
            && self
                .only
                .as_ref()
                .is_none_or(|only| only.iter().any(|prefix| key.starts_with(prefix)))
    }

    /// The form to store, which is JSON.
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave, or gives `None` for other bytes.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }
}

impl Events {
    const fn starting(start: Start) -> Self {
        let settings = LogSettings {
            shadow_copies: true,
            retention_millis: 7 * 86_400_000,
            capacity: 1_000_000,
            capacity_bytes: 256 << 20,
            only: None,
        };
        Self { start, settings }
    }

    /// No events, at no cost. This is the default.
    pub const fn off() -> Self {
        Self::starting(Start::Never)
    }

    /// Events start with the service.
    pub const fn on_startup() -> Self {
        Self::starting(Start::OnStartup)
    }

    /// Events start at the first write with a TTL, or the first subscription.
    pub const fn on_demand() -> Self {
        Self::starting(Start::OnDemand)
    }

    /// Whether an event carries the value that expired, which takes a second copy of it. On by default.
    pub const fn shadow_copies(mut self, on: bool) -> Self {
        self.settings.shadow_copies = on;
        self
    }

    /// How long an event waits for a group that has not had it. The default is 7 days.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.settings.retention_millis = millis(retention).min(Timestamp::NEVER.as_millis());
        self
    }

    /// How many events wait at most. The default is a million. Beyond that, the oldest events are
    /// dropped, and a subscriber that missed them gets
    /// [`Error::EventsLost`](super::Error::EventsLost).
    pub fn capacity(mut self, events: u32) -> Self {
        self.settings.capacity = events.max(1).into();
        self
    }

    /// How many bytes the keys and values of waiting events may add up to. The default is 256 MiB.
    /// Beyond that, the events that nobody needs go first. Then the oldest events go, unless their
    /// readers are catching up. A subscriber that missed them gets
    /// [`Error::EventsLost`](super::Error::EventsLost).
    pub fn capacity_bytes(mut self, bytes: u64) -> Self {
        self.settings.capacity_bytes = bytes;
        self
    }

    /// Makes events only for keys that start with one of `prefixes`, such as `"hold:"` for that
    /// keyspace. Other keys then cost what they do with events off, and their values are never copied.
    ///
    /// ```
    /// let events = tower_ttl::Events::on_startup().only(["hold:", "cart:"]);
    /// ```
    pub fn only(mut self, prefixes: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let prefixes = prefixes.into_iter().map(|prefix| prefix.as_ref().to_vec());
        self.settings.only = Some(prefixes.collect());
        self
    }

    /// The settings, as a store gets them.
    #[doc(hidden)]
    pub fn settings(&self) -> &LogSettings {
        &self.settings
    }
}

impl Default for Events {
    fn default() -> Self {
        Self::off()
    }
}

/// What [`Op::Subscribe`](super::Op::Subscribe) asks for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Subscription {
    /// Only the events of keys that start with this.
    pub prefix: Key,
    /// The name of the group to join, if any.
    pub group: Option<String>,
    /// How long a member has to acknowledge an event, if not the default.
    pub lease: Option<Duration>,
    /// Whether a layer on the way has events on. If none has, the answer is `Error::EventsOff`.
    pub events_on: bool,
}

impl Subscription {
    /// The name that the group is stored under. The same name in two keyspaces is two groups.
    pub fn group_key(&self) -> Option<Key> {
        let name = self.group.as_ref()?;
        Some(Key::new(
            [format!("{}:", self.prefix.len()).as_bytes(), &self.prefix, name.as_bytes()].concat(),
        ))
    }

    /// The lease in milliseconds. The default is 30 seconds.
    pub fn lease_millis(&self) -> u64 {
        self.lease.map_or(30_000, millis).clamp(1, Timestamp::NEVER.as_millis())
    }
}

/// A named group of subscribers, as [`Kv::groups`](crate::Kv::groups) gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupInfo {
    /// The name that its members join it by.
    pub name: String,
    /// What the keys of its events start with: a keyspace's name and a colon, or nothing.
    pub prefix: Key,
    /// How many events it has yet to acknowledge. For a keyspace's group, this also counts the events
    /// of other keys that no member has passed over yet.
    pub backlog: u64,
}

impl GroupInfo {
    /// The group that is stored under this [`group_key`](Subscription::group_key), if it is one.
    pub fn from_group_key(group_key: &[u8], backlog: u64) -> Option<Self> {
        let (len, rest) = group_key.split_at(group_key.iter().position(|&byte| byte == b':')?);
        let (prefix, name) = rest[1..].split_at_checked(str::from_utf8(len).ok()?.parse().ok()?)?;
        Some(Self { name: str::from_utf8(name).ok()?.into(), prefix: Key::new(prefix), backlog })
    }
}
