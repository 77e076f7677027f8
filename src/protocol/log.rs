//! The event log of an [indexed](super::Kind::Indexed) store.
//!
//! The store keeps numbered events, and for each group a position and its leases. The layer decides
//! which event goes out next, and which may be dropped.

use std::{fmt, ops};

use bytes::Bytes;

use super::{Key, LogSettings};
use crate::time::Timestamp;

/// What [`Op::Log`](super::Op::Log) asks for, and the [`LogReply`] that answers it.
///
/// Each of these is atomic. [`MemoryLog`](crate::store::event_log::MemoryLog) answers them in memory, and is
/// the model for other stores.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields are named in their variant's docs")]
pub enum LogOp {
    /// Asks how the log stands: `Status`.
    Status,
    /// Stores the settings, for services that have none of their own: `Done`.
    Configure(LogSettings),
    /// Reads the events numbered `from` or higher whose key starts with `prefix`, and stops once it
    /// has reached `limit`: `Page`.
    Read { from: u64, prefix: Key, limit: LogSize },
    /// Makes `group`, unless it exists: `Done`. Its position is [`LogStatus::first`].
    Join { group: Key },
    /// Gives one event to a member of a group: `Leased`, or `NoSuchGroup`.
    Lease(LeaseRequest),
    /// Removes the lease that `group` has on the event `number`, if any: `Done`.
    Ack { group: Key, number: u64 },
    /// Removes `group` with its leases: `Done`, or `NoSuchGroup`.
    DeleteGroup { group: Key },
    /// Drops events: `Trimmed`.
    Trim(Trim),
}

/// The answer to a [`LogOp`].
#[derive(Debug)]
pub enum LogReply {
    /// It is done.
    Done,
    /// How the log stands.
    Status(LogStatus),
    /// Some events.
    Page(Page),
    /// The event that was leased, if there was one.
    Leased(Leased),
    /// How much was dropped.
    Trimmed(LogSize),
    /// The group does not exist.
    NoSuchGroup,
}

/// An event in the log.
#[derive(Clone, PartialEq, Eq)]
pub struct Logged {
    /// Events are numbered from zero, without gaps, in the order in which they become readable.
    pub number: u64,
    /// The [time of the commit](super::Commit::now) that added it.
    pub logged_at: Timestamp,
    /// The key of the entry that expired.
    pub key: Key,
    /// The entry's deadline.
    pub deadline: Timestamp,
    /// The entry's payload, if the event keeps it.
    pub value: Option<Bytes>,
}

impl Logged {
    /// One event, and the bytes of its key and its value.
    pub fn size(&self) -> LogSize {
        let bytes = self.key.len() + self.value.as_ref().map_or(0, Bytes::len);
        LogSize { events: 1, bytes: bytes as u64 }
    }
}

impl fmt::Debug for Logged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Logged").field("number", &self.number).finish_non_exhaustive()
    }
}

/// An amount of events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LogSize {
    /// How many events.
    pub events: u64,
    /// The bytes of their keys and values.
    pub bytes: u64,
}

impl LogSize {
    /// Whether this is as much as `limit`, in events or in bytes.
    pub fn reaches(self, limit: Self) -> bool {
        self.events >= limit.events || self.bytes >= limit.bytes
    }
}

impl ops::AddAssign for LogSize {
    fn add_assign(&mut self, other: Self) {
        self.events = self.events.saturating_add(other.events);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

impl ops::SubAssign for LogSize {
    fn sub_assign(&mut self, other: Self) {
        self.events = self.events.saturating_sub(other.events);
        self.bytes = self.bytes.saturating_sub(other.bytes);
    }
}

/// How a log stands. The layer asks about once a second, so it must not take a scan of the events.
#[derive(Clone, Debug)]
pub struct LogStatus {
    /// A random number that the log keeps for life. It sets its event ids apart from other logs'.
    pub id: u64,
    /// One more than the highest number that was ever trimmed, or zero.
    pub first: u64,
    /// The number that the next event will have.
    pub next: u64,
    /// How much it holds.
    pub size: LogSize,
    /// The last settings that it was given. While there are some, every service logs events.
    pub settings: Option<LogSettings>,
    /// Its groups.
    pub groups: Vec<GroupStatus>,
    /// The store's time, if it has a clock of its own.
    pub now: Option<Timestamp>,
}

/// How far a group has come.
#[derive(Clone, Debug)]
pub struct GroupStatus {
    /// The name that it is stored under.
    pub group: Key,
    /// The number of the first event that no member has had or passed over.
    pub position: u64,
    /// How many events have a lease, running or lapsed.
    pub leases: u64,
}

/// The answer to [`LogOp::Read`].
#[derive(Debug)]
pub struct Page {
    /// The events, in order. A store may stop early, even with none, as long as `next` moves on.
    pub events: Vec<Logged>,
    /// The number to read from next: one more than the last event that was looked at, or
    /// [`LogStatus::next`] if the read came to the end of the log.
    pub next: u64,
    /// How many numbers from `from` up to `next` have no event any more.
    pub lost: u64,
}

/// What [`LogOp::Lease`] asks for.
#[derive(Clone, Debug)]
pub struct LeaseRequest {
    /// The group.
    pub group: Key,
    /// The group passes over new events whose key does not start with this.
    pub prefix: Key,
    /// With `false`: the first event from the group's position on. The position moves past it, as
    /// [`Page::next`] would.
    ///
    /// With `true`: the event whose lease ended first, if that was at `now` or earlier. A lapsed lease
    /// whose event is gone is removed, and counts as lost.
    pub repeat: bool,
    /// The layer's time. A store with a clock of its own uses that instead.
    pub now: Timestamp,
    /// How many milliseconds a member has to acknowledge the event.
    pub lease_millis: u64,
}

impl LeaseRequest {
    /// From this attempt on, [`hold_millis`](Self::hold_millis) grows no further.
    pub const LAST_DOUBLING: u32 = 7;

    /// For how long the delivery numbered `attempt` keeps the event from the other members. It is
    /// the lease at first, and doubles with each repeat, so that an event which keeps failing takes
    /// ever less of the group's time.
    pub fn hold_millis(&self, attempt: u32) -> u64 {
        self.lease_millis.saturating_mul(1 << (attempt.clamp(1, Self::LAST_DOUBLING) - 1))
    }
}

/// The answer to [`LogOp::Lease`].
#[derive(Debug, Default)]
pub struct Leased {
    /// The event, and how often it has now been leased to this group, counting from one.
    pub event: Option<(Logged, u32)>,
    /// How many events the group has found to be gone on the way.
    pub lost: u64,
    /// With no event: whether the store stopped looking early, so that asking again may find one.
    pub more: bool,
}

/// What [`LogOp::Trim`] asks for. The store goes from the oldest event on, and stops at the first
/// that is too new. It may stop earlier, since the layer asks again until nothing is dropped.
#[derive(Clone, Copy, Debug)]
pub struct Trim {
    /// Only events with a lower number go.
    pub below: u64,
    /// Only events that were logged before this time go.
    pub logged_before: Timestamp,
    /// Whether to keep what a group needs: the events from its position on, and those that it has a
    /// lease on. The store skips a leased event and goes on.
    pub spare_needed: bool,
    /// The store stops once it has dropped this much.
    pub limit: LogSize,
}
