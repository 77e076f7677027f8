//! The engine, and the one loop that runs every mutation: lock, read, decide, commit, and start over if
//! another service got in between.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::sleep;

use super::{
    draft::{Change, Draft, Slot, State},
    handle::StoreHandle,
    indexed,
    marks::ExpiredMarks,
    mutation::{Mutation, Need},
    native, plain,
};
use crate::{
    events::EventLog,
    protocol::{
        BoxStore, Capabilities, Error, Extensions, Key, Kind, Lifespan, Response, Store, Timestamp,
    },
    sync::Progress,
    telemetry::Counter,
    ttl::{index::Index, layer::TtlLayer},
};

/// How often a mutation starts over before it gives [`Error::Busy`].
const ATTEMPTS: u32 = 100;
/// How many of those follow one another with no pause.
const HASTY_ATTEMPTS: u32 = 4;

/// What a service knows of its store, once the handshake is done.
///
/// Aligned so that its `Arc`'s count, which slow operations write, is not in a line that reads need.
#[repr(align(128))]
pub(in crate::ttl) struct Engine<S> {
    /// Only ever cloned, so it is never ready and holds no permit.
    store: Mutex<S>,
    pub(in crate::ttl) layer: TtlLayer,
    pub(in crate::ttl) capabilities: Capabilities,
    pub(in crate::ttl) index: Index,
    pub(in crate::ttl) marks: ExpiredMarks,
    pub(in crate::ttl) log: Arc<EventLog>,
}

/// What came of reclaiming some keys.
pub(in crate::ttl) struct Reclaimed {
    pub(in crate::ttl) count: u64,
    /// The earliest deadline among the entries that were removed.
    pub(in crate::ttl) oldest: Timestamp,
    /// The error for one of the entries that could not be read, if there were any.
    pub(in crate::ttl) damaged: Option<Error>,
}

impl<S: Store> Engine<S> {
    pub(in crate::ttl) fn new(store: S, layer: TtlLayer, capabilities: Capabilities) -> Self {
        let clock = layer.clock.clone();
        let log = Arc::new(match capabilities.kind {
            Kind::Indexed { .. } => EventLog::in_store(BoxStore::new(store.clone()), clock),
            Kind::Plain | Kind::Native(_) => EventLog::in_memory(clock),
        });
        let (index, marks) = (Index::new(), ExpiredMarks::default());
        Self { store: Mutex::new(store), layer, capabilities, index, marks, log }
    }

    /// A clone of the store that holds no permit.
    pub(in crate::ttl) fn store(&self) -> S {
        self.store.lock().clone()
    }

    /// A handle for a caller's operation. The expiry is left out, since it travels in the attributes.
    pub(in crate::ttl) fn handle(
        &self,
        store: S,
        extensions: Extensions,
        progress: Progress,
    ) -> StoreHandle<S> {
        let mut extensions = extensions.without_expiry();
        extensions.set_context(self.capabilities.context.as_ref());
        StoreHandle::new(store, extensions, progress)
    }

    /// A handle for work that no caller waits for.
    pub(in crate::ttl) fn background_handle(&self) -> StoreHandle<S> {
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

    /// Runs a mutation. Call it only from [detached](crate::sync::detach) work, as it holds locks.
    pub(in crate::ttl) async fn run(
        &self,
        store: &mut StoreHandle<S>,
        mutation: &Mutation,
    ) -> Result<Response, Error> {
        let locks = &self.index.locks;
        let (mut _one, mut _all) = (None, Vec::new());
        if let [key] = mutation.keys() {
            _one = locks.try_lock(locks.hash(key));
        }
        if _one.is_none() {
            store.release_readiness();
            _all =
                locks.lock_all(mutation.keys().iter().map(|key| locks.hash(key)).collect()).await?;
        }
        Ok(self.run_locked(store, mutation).await?.0)
    }

    /// Removes the expired entries among `keys`, and makes the records of the others right. The caller
    /// holds their locks.
    pub(in crate::ttl) async fn reclaim(&self, keys: Vec<Key>) -> Result<Reclaimed, Error> {
        let mutation = Mutation::Reclaim(keys);
        let (_, draft) = self.run_locked(&mut self.background_handle(), &mutation).await?;
        let deadlines = || draft.expired().map(|(_, expired)| expired.attributes.deadline());
        Ok(Reclaimed {
            count: deadlines().count() as u64,
            oldest: deadlines().min().unwrap_or(Timestamp::NEVER),
            damaged: (0..draft.slots.len()).find_map(|slot| draft.live(slot).err()),
        })
    }

    async fn run_locked(
        &self,
        store: &mut StoreHandle<S>,
        mutation: &Mutation,
    ) -> Result<(Response, Draft), Error> {
        for attempt in 0..ATTEMPTS {
            if let Some(doublings) = attempt.checked_sub(HASTY_ATTEMPTS) {
                store.release_readiness();
                sleep(Duration::from_millis(fastrand::u64(..=1 << doublings.min(7)))).await;
            }
            let mut draft = self.read(store, mutation).await?;
            let answer = mutation.apply(&mut draft, self.capabilities.hints.durable)?;
            match self.commit(store, &draft).await {
                Ok(true) => {}
                Ok(false) => continue,
                Err(error)
                    if draft.is_callers_write || matches!(mutation, Mutation::Reclaim(_)) =>
                {
                    return Err(error);
                }
                // The answer holds all the same: an expired entry is now marked, and an idle one live.
                Err(error) if draft.expired().next().is_some() => {
                    tracing::debug!(%error, "an expired entry was found, but not removed");
                }
                Err(error) => {
                    tracing::warn!(%error, "a value was read, but its idle deadline was not renewed");
                }
            }
            if matches!(mutation, Mutation::Read(..)) && draft.expired().next().is_some() {
                Counter::ExpiredReads.add(1);
            }
            return Ok((answer, draft));
        }
        Err(Error::Busy)
    }

    /// Reads what `mutation` has to see, looks at the clock, and finds out which entries have expired.
    async fn read(&self, store: &mut StoreHandle<S>, mutation: &Mutation) -> Result<Draft, Error> {
        let (slots, stores_time) = self.read_slots(store, mutation).await?;
        if mutation.takes_expiry() {
            // A relative TTL counts from the write, not from the wait for it.
            store.ready().await?;
        }
        let now = stores_time.unwrap_or_else(|| self.layer.clock.now());
        let mut draft = Draft { slots, now, is_callers_write: false };
        for (index, slot) in draft.slots.iter_mut().enumerate() {
            slot.state = match std::mem::replace(&mut slot.state, State::Unread) {
                // A native store gives only what is live.
                State::Live(old)
                    if !self.capabilities.enforces_expiry()
                        && self.is_expired(&slot.key, old.attributes.lifespan, now) =>
                {
                    slot.change = Some(Change::Delete);
                    State::Expired(old)
                }
                state => state,
            };
            if let (State::Live(live), Need::Bytes { size }) =
                (&mut slot.state, mutation.need(index))
                && let Some(stream) = live.payload.as_ref().filter(|payload| payload.is_stream())
                && size.is_none_or(|size| size == stream.size())
            {
                live.downloaded = Some(Box::pin(stream.clone().read()).await?);
            }
        }
        Ok(draft)
    }

    /// Gives the store's time too, if it has a clock of its own.
    async fn read_slots(
        &self,
        store: &mut StoreHandle<S>,
        mutation: &Mutation,
    ) -> Result<(Vec<Slot>, Option<Timestamp>), Error> {
        let unread = |key: &Key| Slot { key: key.clone(), state: State::Unread, change: None };
        let mut slots: Vec<Slot> = mutation.keys().iter().map(unread).collect();
        // Even a write that replaces anything must find an expired entry if that makes an event.
        let is_read = |index: usize, key: &Key| {
            mutation.need(index) > Need::Nothing
                || self.log.covers(key)
                || self.capabilities.kind == Kind::Indexed { own_clock: true }
        };
        let mut now = None;
        if let Kind::Indexed { .. } = self.capabilities.kind {
            if slots.iter().enumerate().any(|(index, slot)| is_read(index, &slot.key)) {
                let payloads = (0..slots.len()).any(|index| mutation.need(index) >= Need::Payload);
                let snapshot = indexed::read(store, mutation.keys().to_vec(), payloads).await?;
                slots
                    .iter_mut()
                    .zip(snapshot.found)
                    .for_each(|(slot, found)| slot.state = found.into());
                now = snapshot.now;
            }
            return Ok((slots, now));
        }
        for (index, slot) in slots.iter_mut().enumerate() {
            if !is_read(index, &slot.key) {
                continue;
            }
            slot.state = State::or_damaged(if self.capabilities.enforces_expiry() {
                let read = Box::pin(native::read(store, &slot.key)).await;
                read.map(|(state, seen_at)| {
                    now = seen_at.or(now);
                    state
                })
            } else {
                plain::read(store, &self.index, &slot.key).await
            })?;
        }
        Ok((slots, now))
    }

    /// Stores the changes of `draft`, and gives `false` if it has to be made again.
    async fn commit(&self, store: &mut StoreHandle<S>, draft: &Draft) -> Result<bool, Error> {
        let committed = match self.capabilities.kind {
            _ if draft.changes().next().is_none() => Ok(true),
            Kind::Plain => plain::commit(store, &self.index, draft).await,
            Kind::Indexed { .. } => Box::pin(indexed::commit(store, draft, &self.log)).await,
            Kind::Native(_) => Box::pin(native::commit(store, draft)).await,
        };
        if matches!(committed, Ok(false)) {
            return committed;
        }
        let is_plain = self.capabilities.kind == Kind::Plain;
        for (key, expired) in draft.expired() {
            let deadline = expired.attributes.deadline();
            if is_plain && !self.marks.contains(key, deadline) {
                self.log.append(key, deadline, expired.payload.as_ref());
            }
            if committed.is_err() && self.marks.insert(key, deadline) {
                self.index.recheck_soon(key);
            }
        }
        if committed.is_ok() {
            let is_known = |slot: &&Slot| {
                slot.change.is_some() || matches!(slot.state, State::Missing | State::Live(_))
            };
            draft.slots.iter().filter(is_known).for_each(|slot| self.marks.remove(&slot.key));
            if is_plain {
                plain::record_unchanged(&self.index, draft);
            }
        }
        committed
    }
}
