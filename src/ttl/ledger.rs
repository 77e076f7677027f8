//! A service's key locks and records, and the rules for changing the records.

use std::{
    mem,
    sync::atomic::{AtomicU64, Ordering},
};

use tower::BoxError;

use super::records::{Record, Records};
use crate::{
    protocol::{Capabilities, Error, Key, Lifespan, Outcomes, Response, Timestamp, WriterId},
    sync::KeyLocks,
};

pub(super) struct Ledger {
    pub(super) locks: KeyLocks<Records>,
    pub(super) writer: WriterId,
    /// The latest deadline that was ever marked as lapsed. A read of a later one, which is every
    /// read of a live value unless the clock has stepped back, need not look for a mark.
    latest_lapsed: AtomicU64,
}

impl Ledger {
    pub(super) fn new() -> Self {
        Self {
            locks: KeyLocks::new(Records::new),
            writer: WriterId::next(),
            latest_lapsed: AtomicU64::new(0),
        }
    }

    #[inline(always)]
    pub(super) fn is_expired(&self, key: &Key, lifespan: Lifespan, now: Timestamp) -> bool {
        lifespan.is_over(now) || self.is_marked(key, lifespan.deadline())
    }

    #[inline(always)]
    pub(super) fn is_marked(&self, key: &Key, deadline: Timestamp) -> bool {
        self.may_be_marked(deadline)
            && self.locks.state(self.locks.hash(key)).lapsed.get(key) == Some(&deadline)
    }

    #[inline(always)]
    pub(super) fn may_be_marked(&self, deadline: Timestamp) -> bool {
        deadline.as_millis() <= self.latest_lapsed.load(Ordering::Acquire)
    }

    /// Keeps a value expired, whatever the clock does, until the sweeper has removed it.
    pub(super) fn mark_lapsed(&self, key: &Key, deadline: Timestamp) {
        let hash = self.locks.hash(key);
        let mut records = self.locks.state(hash);
        if records.lapsed.insert(key.clone(), deadline) != Some(deadline) {
            records.checks.set(hash, key, Timestamp::EPOCH);
        }
        self.latest_lapsed.fetch_max(deadline.as_millis(), Ordering::AcqRel);
    }

    /// Makes sure that a value which someone else wrote is reclaimed. It needs no lock: at worst,
    /// the sweeper looks at the key early.
    pub(super) fn restore(&self, key: &Key, deadline: Timestamp, store: &Capabilities) {
        if deadline != Timestamp::NEVER && !store.due_index {
            let hash = self.locks.hash(key);
            self.locks.state(hash).deadlines.set_no_later(hash, key, deadline);
        }
    }

    pub(super) fn check_soon(&self, key: &Key) {
        let hash = self.locks.hash(key);
        self.locks.state(hash).checks.set(hash, key, Timestamp::EPOCH);
    }

    /// How many keys have a record or a queued check.
    pub(super) fn len(&self) -> usize {
        self.locks.states().map(|records| records.deadlines.len() + records.checks.len()).sum()
    }
}

/// A write that is on its way to the store.
pub(super) struct Pending {
    pub(super) hash: u64,
    pub(super) key: Key,
    /// `None` for a delete, and for a store that has its own index.
    pub(super) record: Option<Record>,
}

/// Puts a write in doubt if no answer comes, because the store panics or the runtime shuts down.
pub(super) struct Unanswered<'a>(&'a Pending, &'a Ledger);

impl Unanswered<'_> {
    #[inline(always)]
    pub(super) fn dismiss(self) {
        mem::forget(self);
    }
}

impl Drop for Unanswered<'_> {
    #[cold]
    fn drop(&mut self) {
        let Self(pending, ledger) = self;
        pending.doubt(&mut ledger.locks.state(pending.hash));
    }
}

impl Pending {
    #[inline(always)]
    pub(super) fn unanswered<'a>(&'a self, ledger: &'a Ledger) -> Unanswered<'a> {
        Unanswered(self, ledger)
    }

    #[inline(always)]
    pub(super) fn commit(&self, records: &mut Records) {
        records.commit(self.hash, &self.key, self.record);
    }

    fn doubt(&self, records: &mut Records) {
        if let Some(record) = self.record {
            records.doubt(self.hash, &self.key, record);
        }
    }

    /// Changes the records to fit the store's answer. The key must still be locked.
    #[inline(always)]
    pub(super) fn settle(&self, records: &mut Records, answer: &Result<Outcomes, Error>) {
        match answer {
            Ok(outcomes) if outcomes.is_committed() => self.commit(records),
            Ok(_) => {}
            Err(error) if error.changed_nothing() => {}
            Err(_) => self.doubt(records),
        }
    }
}

/// Reads a store's answer to a write. A failure of any target is an error.
#[inline(always)]
pub(super) fn outcomes_of(
    answer: Result<Response, impl Into<BoxError>>,
) -> Result<Outcomes, Error> {
    let outcomes = answer.map_err(Error::of_store)?.into_outcomes()?;
    outcomes.committed()?;
    Ok(outcomes)
}
