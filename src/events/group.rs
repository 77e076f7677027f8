use std::collections::{BTreeMap, BTreeSet};

use crate::protocol::Timestamp;

/// How far a named group has come. Leases are not stored, so a restart ends them.
#[derive(Default)]
pub(crate) struct Group {
    /// The first event that no member has had yet.
    next: u64,
    /// The events from `next` on that were acknowledged before a restart.
    acked: BTreeSet<u64>,
    /// When the lease of each unacknowledged event ends, by event and by time.
    leases: BTreeMap<u64, Timestamp>,
    ends: BTreeSet<(Timestamp, u64)>,
}

impl Group {
    pub(crate) fn new(floor: u64, acked: BTreeSet<u64>) -> Self {
        Self { next: floor, acked, ..Self::default() }
    }

    /// The first event that it still needs.
    pub(super) fn floor(&self) -> u64 {
        self.leases.keys().next().copied().unwrap_or(self.next)
    }

    /// Picks an event whose lease has ended, or else a new one.
    pub(super) fn lease(&mut self, head: u64, now: Timestamp, until: Timestamp) -> Option<u64> {
        while self.acked.remove(&self.next) {
            self.next += 1;
        }
        let number = match self.ends.first() {
            Some(&(end, number)) if end <= now => number,
            _ if self.next < head => {
                self.next += 1;
                self.next - 1
            }
            _ => return None,
        };
        self.finish(number);
        self.leases.insert(number, until);
        self.ends.insert((until, number));
        Some(number)
    }

    pub(super) fn finish(&mut self, number: u64) {
        if let Some(end) = self.leases.remove(&number) {
            self.ends.remove(&(end, number));
        }
    }

    /// Gives up on the events from `missing` up to `first`, and says how many of them it had not
    /// finished. Earlier ones are with members, who may yet acknowledge them.
    pub(super) fn skip(&mut self, missing: u64, first: u64) -> u64 {
        let leased: Vec<u64> =
            self.leases.range(missing..first).map(|(&number, _)| number).collect();
        leased.iter().for_each(|&number| self.finish(number));
        let later = self.acked.split_off(&first);
        let acked = std::mem::replace(&mut self.acked, later).len() as u64;
        let unseen = first.saturating_sub(self.next).saturating_sub(acked);
        self.next = self.next.max(first);
        leased.len() as u64 + unseen
    }
}
