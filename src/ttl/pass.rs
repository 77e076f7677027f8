//! Settles batches of keys that are due, and keeps the score of one sweep.

use std::{mem, sync::Arc, time::Duration};

use ahash::HashSet;
use futures_util::{StreamExt, TryStreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{task::yield_now, time::timeout};

use super::{shared::Shared, steps::Steps};
use crate::{
    protocol::{Error, Key, Op, Store, Timestamp, send},
    sync::{Detached, Progress, catch_panic, detach},
    telemetry,
};

/// How many keys a pass takes on before it lets other tasks run.
pub(super) const BATCH: usize = 256;
/// After this many failures in a row the store is taken to be down, and the pass ends.
const MAX_FAILURES: usize = 32;
/// How long the background sweeper waits for anything before it goes on without it.
const STALL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// Only looks for what was stored before the service started.
    Startup,
    /// Skips keys that are busy.
    Background,
    /// Waits for every key.
    Thorough,
}

impl Mode {
    pub(super) async fn wait<T>(self, work: impl Future<Output = T>) -> Result<T, Error> {
        match self {
            Self::Thorough => Ok(work.await),
            _ => timeout(STALL, work).await.map_err(|_| Error::Timeout),
        }
    }
}

/// Keys that were busy, or that the store failed on. One pass leaves them for the next.
#[derive(Default)]
pub(super) struct Backlog(Mutex<HashSet<Key>>);

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.0.lock().len()
    }

    /// Takes them all. A new set has a new order, so the next pass starts with other keys.
    pub(super) fn take(&self) -> Batch<'_> {
        self.batch(mem::take(&mut *self.0.lock()))
    }

    fn batch(&self, keys: impl IntoIterator<Item = Key>) -> Batch<'_> {
        Batch { unsettled: keys.into_iter().map(Some).collect(), backlog: self }
    }
}

/// Keys that have left the records. Those not settled go into the backlog, even if the pass is
/// cut off.
pub(super) struct Batch<'a> {
    unsettled: Vec<Option<Key>>,
    backlog: &'a Backlog,
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        self.backlog.0.lock().extend(self.unsettled.drain(..).flatten());
    }
}

enum Checked {
    Busy,
    NotDue,
    Reclaimed(Timestamp),
}

pub(super) struct Pass<'a, S> {
    pub(super) shared: &'a Arc<Shared<S>>,
    pub(super) mode: Mode,
    reclaimed: u64,
    /// The earliest deadline among them.
    oldest: Timestamp,
    /// Failures since the last success.
    failures: usize,
    error: Option<Error>,
}

impl<'a, S: Store> Pass<'a, S> {
    pub(super) fn new(shared: &'a Arc<Shared<S>>, mode: Mode) -> Self {
        Self { shared, mode, reclaimed: 0, oldest: Timestamp::NEVER, failures: 0, error: None }
    }

    pub(super) fn finish(self, result: Result<(), Error>) -> Result<u64, Error> {
        let lag = self.shared.layer.time.now().as_millis().saturating_sub(self.oldest.as_millis());
        telemetry::swept(self.reclaimed, Duration::from_millis(lag));
        result?;
        match self.error {
            // Progress means that the store is up, so the background sweeper need not back off.
            Some(error) if self.mode == Mode::Thorough || self.reclaimed == 0 => Err(error),
            _ => Ok(self.reclaimed),
        }
    }

    pub(super) fn batch<K: IntoIterator<Item = Key>>(&self, keys: K) -> Batch<'a> {
        self.shared.sweeper.backlog.batch(keys)
    }

    /// Removes entries in one store call, and then checks those that it left.
    ///
    /// This takes no lock. It is as if another process had swept, which every operation allows for.
    pub(super) async fn delete_all(&mut self, due: Vec<(Key, Timestamp)>) -> Result<(), Error> {
        let Some(oldest) = due.iter().map(|&(_, deadline)| deadline).min() else { return Ok(()) };
        let mut batch = self.batch(due.iter().map(|(key, _)| key.clone()));
        let store = self.shared.store();
        let left = catch_panic(async {
            let left = send(store, Op::DeleteDue(due)).await?.into_listing()?;
            left.map_ok(|listed| Some(listed.key)).try_collect::<Vec<_>>().await
        });
        if let Ok(Ok(left)) = self.mode.wait(left).await
            && left.len() < batch.unsettled.len()
        {
            self.count((batch.unsettled.len() - left.len()) as u64, oldest);
            batch.unsettled = left;
        }
        self.check_all(batch).await
    }

    /// Fails only if the store seems to be down. Whatever is not settled goes into the backlog.
    pub(super) async fn check_all(&mut self, mut batch: Batch<'a>) -> Result<(), Error> {
        for slots in batch.unsettled.chunks_mut(BATCH) {
            self.check_each(slots).await;
            self.pause().await?;
        }
        Ok(())
    }

    async fn check_each(&mut self, slots: &mut [Option<Key>]) {
        let (mode, mut waiting) = (self.mode, FuturesUnordered::new());
        for slot in slots {
            let Some(key) = slot.clone().filter(|_| self.goes_on().is_ok()) else { break };
            match self.check(key) {
                Detached::Done(Some(result)) => self.tally(slot, result),
                work => waiting.push(async move { (slot, mode.wait(work).await.flatten()) }),
            }
            if waiting.len() >= self.shared.concurrency()
                && let Some((slot, result)) = waiting.next().await
            {
                self.tally(slot, result);
            }
        }
        while let Some((slot, result)) = waiting.next().await {
            self.tally(slot, result);
        }
    }

    fn check(&self, key: Key) -> Detached<Checked> {
        let (shared, mode) = (Arc::clone(self.shared), self.mode);
        detach(Progress::committed(), async move {
            let (locks, hash) = (&shared.ledger.locks, shared.ledger.locks.hash(&key));
            let _lock = match locks.try_lock(hash) {
                Some(lock) => lock,
                None if mode == Mode::Thorough => locks.lock(hash).await?,
                None => return Ok(Checked::Busy),
            };
            let reclaimed = Steps::for_upkeep(&shared).check(&key).await?;
            Ok(reclaimed.map_or(Checked::NotDue, Checked::Reclaimed))
        })
    }

    /// Lets other tasks run.
    pub(super) async fn pause(&mut self) -> Result<(), Error> {
        yield_now().await;
        self.goes_on()
    }

    /// Fails if the store seems to be down, or if nothing but the sweeper holds the service.
    fn goes_on(&self) -> Result<(), Error> {
        if self.mode != Mode::Thorough && Arc::strong_count(self.shared) == 1 {
            return Err(Error::Closed);
        }
        self.error.as_ref().filter(|_| self.failures >= MAX_FAILURES).cloned().map_or(Ok(()), Err)
    }

    fn tally(&mut self, slot: &mut Option<Key>, result: Result<Checked, Error>) {
        match result {
            Ok(Checked::Busy) => {}
            Ok(checked) => {
                if let Checked::Reclaimed(deadline) = checked {
                    self.count(1, deadline);
                }
                (self.failures, *slot) = (0, None);
            }
            // That is one entry's trouble, and no sign that the store is down.
            Err(error @ Error::Damaged { .. }) => {
                if self.mode == Mode::Thorough {
                    self.error.get_or_insert(error);
                }
            }
            Err(error) => {
                self.failures += 1;
                self.error = Some(error);
            }
        }
    }

    fn count(&mut self, reclaimed: u64, oldest: Timestamp) {
        self.reclaimed += reclaimed;
        self.oldest = self.oldest.min(oldest);
    }
}

impl<S: Store> Shared<S> {
    /// How many store calls bulk work has in flight. A durable store shares a commit among them.
    pub(super) fn concurrency(&self) -> usize {
        if self.capabilities().durable { BATCH } else { 16 }
    }
}
