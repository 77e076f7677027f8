//! The three steps that every locked operation is made of: find, put and remove.

use std::mem;

use tower::ServiceExt;

use super::{
    ledger::{Pending, outcomes_of},
    records::Records,
    shared::Shared,
};
use crate::{
    protocol::{
        Error, Evicted, Extensions, Guard, Key, Lifespan, Op, Opened, Report, Request, Response,
        Store, Timestamp, Value,
    },
    sync::{KeyLock, Progress},
};

/// How often a step starts over because another process changed the value under it.
pub(super) const ATTEMPTS: usize = 100;

/// A value that was found.
pub(super) struct Live {
    pub(super) payload: Value,
    pub(super) lifespan: Lifespan,
    /// Holds for as long as the store has this very value.
    pub(super) unchanged: Guard,
}

pub(super) enum Found {
    Live(Live),
    Missing,
    /// It had expired at this time, and is now removed.
    Reclaimed(Timestamp),
    /// It has expired, but the store failed to remove it.
    Lapsed(Error),
    /// The store cannot read it. That must not keep a write from replacing or removing it.
    Damaged(Error),
}

impl Found {
    pub(super) fn live(self) -> Result<Option<Live>, Error> {
        match self {
            Self::Live(live) => Ok(Some(live)),
            Self::Missing | Self::Reclaimed(_) => Ok(None),
            Self::Lapsed(error) | Self::Damaged(error) => Err(error),
        }
    }

    /// For a write that replaces anything: the live value, and the guard that the write needs.
    pub(super) fn replaceable(self) -> Result<(Option<Live>, Guard), Error> {
        if matches!(self, Self::Damaged(_)) { Ok((None, Guard::Always)) } else { self.guarded() }
    }

    /// The live value, and the guard that holds while the store stays as it was found.
    pub(super) fn guarded(self) -> Result<(Option<Live>, Guard), Error> {
        let mut live = self.live()?;
        let guard = live.as_mut().map_or(Guard::Absent, |live| mem::take(&mut live.unchanged));
        Ok((live, guard))
    }
}

/// One operation's handle on the store. Each step keeps the records right, and needs its key locked.
pub(super) struct Steps<'a, S> {
    pub(super) shared: &'a Shared<S>,
    store: S,
    pub(super) extensions: Extensions,
    progress: Progress,
    /// What the store has evicted for these steps.
    pub(super) evicted: Vec<Evicted>,
}

impl<'a, S: Store> Steps<'a, S> {
    pub(super) fn new(
        shared: &'a Shared<S>,
        store: S,
        extensions: Extensions,
        progress: Progress,
    ) -> Self {
        Self {
            shared,
            store,
            extensions: extensions.without_expiry(),
            progress,
            evicted: Vec::new(),
        }
    }

    /// For work that no caller waits for.
    pub(super) fn for_upkeep(shared: &'a Shared<S>) -> Self {
        Self::new(shared, shared.store(), Extensions::default(), Progress::committed())
    }

    pub(super) async fn lock(&mut self, key: &Key) -> Result<KeyLock<'a, Records>, Error> {
        let locks = &self.shared.ledger.locks;
        let hash = locks.hash(key);
        if let Some(lock) = locks.try_lock(hash) {
            return Ok(lock);
        }
        self.release_readiness();
        locks.lock(hash).await
    }

    /// Gives back any permit. The holder of a lock may need it, so do this before waiting for one.
    pub(super) fn release_readiness(&mut self) {
        self.store = self.store.clone();
    }

    pub(super) async fn ready(&mut self) -> Result<(), Error> {
        self.store.ready().await.map(drop).map_err(Error::of_store)
    }

    /// Reads `key`, and reclaims its value if that has expired.
    pub(super) async fn find(&mut self, key: &Key) -> Result<Found, Error> {
        let ledger = &self.shared.ledger;
        for _ in 0..ATTEMPTS {
            let stored = match self.get(key).await {
                Ok(Some(stored)) => stored,
                Ok(None) => return Ok(Found::Missing),
                Err(error @ Error::Damaged { .. }) => return Ok(Found::Damaged(error)),
                Err(error) => return Err(error),
            };
            let unchanged = Guard::equals(stored.clone());
            let Opened { payload, lifespan, writer } = stored.open();
            let recorded = || {
                let records = ledger.locks.state(ledger.locks.hash(key));
                records.stream_lifespan(key, payload.stream_id()?)
            };
            let lifespan = lifespan.or_else(recorded).unwrap_or(Lifespan::FOREVER);
            let now = self.shared.layer.time.now_against(lifespan.deadline());
            if !ledger.is_expired(key, lifespan, now) {
                if writer != ledger.writer {
                    ledger.restore(key, lifespan.deadline(), self.shared.capabilities());
                }
                return Ok(Found::Live(Live { payload, lifespan, unchanged }));
            }
            if let Some(found) = self.reclaim(key, Live { payload, lifespan, unchanged }).await {
                return Ok(found);
            }
        }
        Err(Error::Busy)
    }

    /// Removes an expired value, and makes its one event. `None` if it has been replaced meanwhile.
    async fn reclaim(&mut self, key: &Key, expired: Live) -> Option<Found> {
        let Shared { ledger, reporter, layer, .. } = self.shared;
        let deadline = expired.lifespan.deadline();
        let event = reporter
            .lapse(key, expired.payload, expired.lifespan)
            .map(|lapse| Report { lapse, at: layer.time.now() });
        let reported = ledger.is_marked(key, deadline);

        // A store with a log of its own adds the event as it removes the entry.
        let for_store = event.clone().filter(|_| self.shared.capabilities().event_log.is_some());
        let before = self.extensions.clone();
        for_store.into_iter().for_each(|report| self.extensions.insert(report));
        let removed = self.remove(key, expired.unchanged).await;
        self.extensions = before;

        let found = match removed {
            Ok(true) => Found::Reclaimed(deadline),
            Ok(false) => return None,
            Err(error) => {
                ledger.mark_lapsed(key, deadline);
                Found::Lapsed(error)
            }
        };
        event.filter(|_| !reported).into_iter().for_each(|event| reporter.report(event));
        Some(found)
    }

    /// Stores `value`, unless `guard` fails. It does so even if `lifespan` has run out meanwhile,
    /// since the value must then make its event.
    pub(super) async fn put(
        &mut self,
        key: &Key,
        mut value: Value,
        lifespan: Lifespan,
        guard: Guard,
    ) -> Result<bool, Error> {
        let hash = self.shared.ledger.locks.hash(key);
        let pending = self.shared.seal(hash, key, &mut value, lifespan);
        self.write(Op::Set { key: key.clone(), value, guard }, pending).await
    }

    /// Takes the place of [`put`](Self::put) for a value that is expired on arrival.
    pub(super) async fn discard(&mut self, key: &Key, guard: Guard) -> Result<bool, Error> {
        match guard {
            // Another process may have written the key since it was found missing.
            Guard::Absent => Ok(self.get(key).await?.is_none()),
            Guard::Always => self.remove(key, guard).await.map(|_| true),
            guard => self.remove(key, guard).await,
        }
    }

    /// Removes `key`, unless `guard` fails. Says whether there was something to remove.
    pub(super) async fn remove(&mut self, key: &Key, guard: Guard) -> Result<bool, Error> {
        let hash = self.shared.ledger.locks.hash(key);
        let pending = Pending { hash, key: key.clone(), record: None };
        self.write(Op::Delete { key: key.clone(), guard }, pending).await
    }

    /// Makes the record of `key` match the store, and gives the deadline of an entry that it reclaims.
    pub(super) async fn check(&mut self, key: &Key) -> Result<Option<Timestamp>, Error> {
        match self.find(key).await? {
            Found::Reclaimed(deadline) => Ok(Some(deadline)),
            found => {
                self.record(key, found.live()?.as_ref());
                Ok(None)
            }
        }
    }

    /// Makes the record of `key` say what [`find`](Self::find) has just found.
    pub(super) fn record(&self, key: &Key, live: Option<&Live>) {
        let record = live.and_then(|live| self.shared.record(&live.payload, live.lifespan));
        let hash = self.shared.ledger.locks.hash(key);
        self.shared.ledger.locks.state(hash).commit(hash, key, record);
    }

    async fn get(&mut self, key: &Key) -> Result<Option<Value>, Error> {
        self.ready().await?;
        self.call(Op::Get { key: key.clone() }).await?.into_value()
    }

    async fn write(&mut self, op: Op, pending: Pending) -> Result<bool, Error> {
        self.ready().await?;
        self.progress.commit();
        let unanswered = pending.unanswered(&self.shared.ledger);
        let answer = outcomes_of(self.call(op).await);
        unanswered.dismiss();
        pending.settle(&mut self.shared.ledger.locks.state(pending.hash), &answer);
        let mut outcomes = answer?;
        self.evicted.append(&mut outcomes.take_evicted());
        Ok(outcomes.is_committed())
    }

    async fn call(&mut self, op: Op) -> Result<Response, Error> {
        let request = Request { op, extensions: self.extensions.clone() };
        let answer = self.store.call(request).await.map_err(Error::of_store);
        if answer.is_err() {
            // A `LoadShed` that refused the call leaves this handle in the queue for a permit.
            self.release_readiness();
        }
        answer
    }
}
