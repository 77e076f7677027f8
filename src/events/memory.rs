use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use bytes::Bytes;

use crate::protocol::{
    GroupStatus, Key, LeaseRequest, Leased, LogOp, LogReply, LogSettings, LogSize, LogStatus,
    Logged, Page, Timestamp, Trim, Version,
};

/// How many events one read looks at, so that it does not keep the log from its writers.
const MAX_SCAN: usize = 4096;

/// An event log in memory, for an [indexed](crate::protocol::Kind::Indexed) store that is in memory
/// too.
///
/// The layer keeps one of these for a plain store.
///
/// ```
/// use tower_ttl::{protocol::{LogOp, LogReply, Timestamp}, store::event_log::MemoryLog};
///
/// let mut log = MemoryLog::default();
/// let now = Timestamp::from_millis(1_800_000_000_000);
/// log.append("seat:14C".into(), now, Some("ada".into()), now);
/// assert!(matches!(log.answer(LogOp::Status), LogReply::Status(status) if status.next == 1));
/// ```
pub struct MemoryLog {
    id: u64,
    events: Sequence,
    settings: Option<LogSettings>,
    groups: BTreeMap<Key, Group>,
}

#[derive(Default)]
struct Sequence {
    by_number: BTreeMap<u64, Logged>,
    first: u64,
    next: u64,
    size: LogSize,
}

#[derive(Default)]
struct Group {
    position: u64,
    /// The end of each lease and its attempt, by event.
    leases: BTreeMap<u64, (Timestamp, u32)>,
    /// The same leases, by their end.
    ends: BTreeSet<(Timestamp, u64)>,
}

impl MemoryLog {
    /// Adds the event of an entry that has expired. Beyond the log's capacity, the oldest one goes.
    pub fn append(&mut self, key: Key, deadline: Timestamp, value: Option<Bytes>, now: Timestamp) {
        let events = &mut self.events;
        let logged = Logged { number: events.next, logged_at: now, key, deadline, value };
        events.next += 1;
        events.size += logged.size();
        events.by_number.insert(logged.number, logged);
        if self.settings.as_ref().is_some_and(|settings| events.size.events > settings.capacity)
            && let Some(&oldest) = events.by_number.keys().next()
        {
            events.remove(oldest);
        }
    }

    /// Answers an [`Op::Log`](crate::protocol::Op::Log).
    pub fn answer(&mut self, op: LogOp) -> LogReply {
        match op {
            LogOp::Status => LogReply::Status(self.status()),
            LogOp::Configure(settings) => {
                self.settings = Some(settings);
                LogReply::Done
            }
            LogOp::Read { from, prefix, limit } => {
                LogReply::Page(self.events.read(from, &prefix, limit))
            }
            LogOp::Join { group } => {
                let position = self.events.first;
                self.groups.entry(group).or_insert_with(|| Group { position, ..Group::default() });
                LogReply::Done
            }
            LogOp::Lease(request) => match self.groups.get_mut(&request.group) {
                Some(group) if request.repeat => group.lease_again(&self.events, &request),
                Some(group) => group.lease_next(&self.events, &request),
                None => LogReply::NoSuchGroup,
            },
            LogOp::Ack { group, number } => {
                self.groups.get_mut(&group).and_then(|group| group.end_lease(number));
                LogReply::Done
            }
            LogOp::DeleteGroup { group } => {
                self.groups.remove(&group).map_or(LogReply::NoSuchGroup, |_| LogReply::Done)
            }
            LogOp::Trim(trim) => LogReply::Trimmed(self.trim(trim)),
        }
    }

    fn status(&self) -> LogStatus {
        let groups = self.groups.iter().map(|(name, group)| GroupStatus {
            group: name.clone(),
            position: group.position,
            leases: group.leases.len() as u64,
        });
        let Sequence { first, next, size, .. } = self.events;
        let (settings, groups) = (self.settings.clone(), groups.collect());
        LogStatus { id: self.id, first, next, size, settings, groups, now: None }
    }

    fn trim(&mut self, trim: Trim) -> LogSize {
        let spared = || self.groups.values().filter(|_| trim.spare_needed);
        let below = spared().map(|group| group.position).fold(trim.below, u64::min);
        let (mut numbers, mut dropped) = (Vec::new(), LogSize::default());
        for (&number, logged) in self.events.by_number.range(..below) {
            if logged.logged_at >= trim.logged_before || dropped.reaches(trim.limit) {
                break;
            }
            if !spared().any(|group| group.leases.contains_key(&number)) {
                numbers.push(number);
                dropped += logged.size();
            }
        }
        numbers.into_iter().for_each(|number| self.events.remove(number));
        dropped
    }
}

impl Sequence {
    fn remove(&mut self, number: u64) {
        self.size -= self.by_number.remove(&number).map(|logged| logged.size()).unwrap_or_default();
        self.first = self.first.max(number + 1);
    }

    fn read(&self, from: u64, prefix: &Key, limit: LogSize) -> Page {
        let (mut events, mut size, mut next, mut seen) =
            (Vec::new(), LogSize::default(), self.next, 0);
        for logged in self.by_number.range(from..).map(|(_, logged)| logged) {
            seen += 1;
            if logged.key.starts_with(prefix) {
                size += logged.size();
                events.push(logged.clone());
            }
            if size.reaches(limit) || seen == MAX_SCAN {
                next = logged.number + 1;
                break;
            }
        }
        Page { events, next, lost: next.saturating_sub(from + seen as u64) }
    }
}

impl Group {
    fn lease_next(&mut self, events: &Sequence, request: &LeaseRequest) -> LogReply {
        let one = LogSize { events: 1, bytes: u64::MAX };
        let mut page = events.read(self.position, &request.prefix, one);
        self.position = page.next;
        let event = page.events.pop().map(|logged| self.start_lease(logged, 1, request));
        LogReply::Leased(Leased { event, lost: page.lost, more: page.next < events.next })
    }

    fn lease_again(&mut self, events: &Sequence, request: &LeaseRequest) -> LogReply {
        let mut leased = Leased::default();
        while leased.event.is_none()
            && let Some(&(_, number)) = self.ends.first().filter(|(end, _)| *end <= request.now)
        {
            let attempt = self.end_lease(number).unwrap_or(0).saturating_add(1);
            let logged = events.by_number.get(&number).cloned();
            leased.event = logged.map(|logged| self.start_lease(logged, attempt, request));
            leased.lost += u64::from(leased.event.is_none());
        }
        LogReply::Leased(leased)
    }

    fn start_lease(
        &mut self,
        logged: Logged,
        attempt: u32,
        request: &LeaseRequest,
    ) -> (Logged, u32) {
        let end = request.now.plus(request.hold_millis(attempt));
        self.leases.insert(logged.number, (end, attempt));
        self.ends.insert((end, logged.number));
        (logged, attempt)
    }

    /// Gives the attempt that the lease was for.
    fn end_lease(&mut self, number: u64) -> Option<u32> {
        let (end, attempt) = self.leases.remove(&number)?;
        self.ends.remove(&(end, number));
        Some(attempt)
    }
}

impl Default for MemoryLog {
    fn default() -> Self {
        let id = Version::fresh().0;
        Self { id, events: Sequence::default(), settings: None, groups: BTreeMap::new() }
    }
}

impl fmt::Debug for MemoryLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryLog").field("size", &self.events.size).finish_non_exhaustive()
    }
}
