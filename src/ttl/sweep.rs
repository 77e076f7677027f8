//! One pass over all that is due.

use std::{mem, pin::pin, sync::Arc, time::Duration};

use ahash::HashSet;
use futures_util::{StreamExt, TryStreamExt, future::select, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    task::yield_now,
    time::{sleep, timeout},
};

use super::{
    due_index::DueIndex,
    records::Records,
    shared::Shared,
    steps::Steps,
    sweeper::{MAX_BACKOFF, TICK},
};
use crate::{
    protocol::{Error, Extensions, Key, Op, Store, Timestamp, send},
    sync::{Detached, Progress, catch_panic, detach},
    telemetry,
};

/// How many keys a pass takes on before it lets other tasks run.
const BATCH: usize = 256;
/// After this many failures in a row the store is taken to be down, and the pass ends.
const MAX_FAILURES: usize = 32;
/// How long the background sweeper waits for one key before it goes on without it.
const STALL: Duration = Duration::from_secs(1);

/// What one pass leaves for the next.
#[derive(Default)]
pub(super) struct Backlog {
    /// Whether the keys that were stored before the service started have their records.
    scanned: tokio::sync::Mutex<bool>,
    /// Held by the pass that is taking keys out of the records.
    turn: tokio::sync::Mutex<()>,
    /// Keys that were busy, or that the store failed on.
    retry: Mutex<HashSet<Key>>,
}

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.retry.lock().len()
    }
}

/// Keys that have left the records. Those not settled go into the backlog, even if the pass is
/// cut off.
struct Batch<'a> {
    unsettled: Vec<Option<Key>>,
    backlog: &'a Backlog,
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        self.backlog.retry.lock().extend(self.unsettled.drain(..).flatten());
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// Only looks for what was stored before the service started.
    Startup,
    /// Skips keys that are busy.
    Background,
    /// Waits for every key.
    Thorough,
}

impl<S: Store> Shared<S> {
    /// Reclaims all that is due, and says how much that was.
    pub(super) async fn sweep_now(self: &Arc<Self>) -> Result<u64, Error> {
        self.sweep(Mode::Thorough).await
    }

    fn pass(self: &Arc<Self>, mode: Mode) -> Pass<'_, S> {
        Pass {
            shared: self,
            backlog: &self.sweeper.backlog,
            mode,
            reclaimed: 0,
            oldest: Timestamp::NEVER,
            failures: 0,
            error: None,
        }
    }

    pub(super) async fn sweep(self: &Arc<Self>, mode: Mode) -> Result<u64, Error> {
        let mut pass = self.pass(mode);
        let scan = catch_panic(pass.scan());
        let scanned = match mode {
            Mode::Thorough => scan.await,
            _ => select(pin!(scan), pin!(self.keep_reclaiming())).await.factor_first().0,
        };
        let reclaimed = if mode == Mode::Startup { Ok(()) } else { pass.reclaim().await };
        pass.finish(reclaimed.and(scanned))
    }

    /// Runs beside a scan, which lasts as long as the store takes to list its keys. It never ends.
    async fn keep_reclaiming(self: &Arc<Self>) -> Result<(), Error> {
        let mut pause = TICK;
        loop {
            sleep(pause).await;
            let mut pass = self.pass(Mode::Background);
            let reclaimed = pass.reclaim().await;
            pause = pass.finish(reclaimed).map_or(MAX_BACKOFF, |_| TICK);
        }
    }

    /// How many store calls bulk work has in flight. A durable store shares a commit among them.
    pub(super) fn concurrency(&self) -> usize {
        if self.capabilities().durable { BATCH } else { 16 }
    }

    /// Gives `None` if the key was busy.
    fn check(self: &Arc<Self>, key: Key, mode: Mode) -> Detached<Option<Option<Timestamp>>> {
        let (shared, progress) = (Arc::clone(self), Progress::committed());
        detach(progress.clone(), async move {
            let (locks, hash) = (&shared.ledger.locks, shared.ledger.locks.hash(&key));
            let _lock = match locks.try_lock(hash) {
                Some(lock) => lock,
                None if mode == Mode::Thorough => locks.lock(hash).await?,
                None => return Ok(None),
            };
            let mut steps = Steps::new(&shared, shared.store(), Extensions::default(), progress);
            steps.check(&key).await.map(Some)
        })
    }
}

struct Pass<'a, S> {
    shared: &'a Arc<Shared<S>>,
    backlog: &'a Backlog,
    mode: Mode,
    reclaimed: u64,
    /// The earliest deadline among them.
    oldest: Timestamp,
    /// Failures since the last success.
    failures: usize,
    error: Option<Error>,
}

impl<S: Store> Pass<'_, S> {
    fn finish(self, result: Result<(), Error>) -> Result<u64, Error> {
        let lag = self.shared.layer.time.now().as_millis().saturating_sub(self.oldest.as_millis());
        telemetry::swept(self.reclaimed, Duration::from_millis(lag));
        result?;
        match self.error {
            // Progress means that the store is up, so the background sweeper need not back off.
            Some(error) if self.mode == Mode::Thorough || self.reclaimed == 0 => Err(error),
            _ => Ok(self.reclaimed),
        }
    }

    async fn scan(&mut self) -> Result<(), Error> {
        let store = self.shared.capabilities();
        let mut scanned = self.backlog.scanned.lock().await;
        if !*scanned
            && !store.due_index
            && let Some(stored) = self.shared.list(Key::default(), Extensions::default()).await?
        {
            let mut batches = stored.try_chunks(BATCH);
            while let Some(batch) = batches.try_next().await.map_err(|failed| failed.1)? {
                let mut unknown = Vec::new();
                for listed in batch {
                    match listed.deadline {
                        Some(deadline) => self.shared.ledger.restore(&listed.key, deadline, store),
                        None => unknown.push(listed.key),
                    }
                }
                self.check_all(unknown).await?;
            }
        }
        *scanned = true;
        Ok(())
    }

    /// Fresh work goes first, so that keys which keep failing cannot starve it.
    async fn reclaim(&mut self) -> Result<(), Error> {
        let Backlog { turn, retry, .. } = self.backlog;
        let _turn = turn.lock().await;
        let earlier: Vec<Key> = retry.lock().iter().cloned().collect();
        if self.shared.capabilities().due_index {
            let due = Op::Due { now: self.shared.layer.time.now() };
            let due = send(self.shared.store(), due).await?.into_listing()?;
            let mut batches = due.map_ok(|listed| listed.key).try_chunks(BATCH);
            while let Some(batch) = batches.try_next().await.map_err(|failed| failed.1)? {
                self.check_all(batch).await?;
            }
        } else {
            self.drain(|records| &mut records.deadlines).await?;
        }
        self.drain(|records| &mut records.checks).await?;
        for batch in earlier.chunks(BATCH) {
            batch.iter().for_each(|key| _ = retry.lock().remove(key));
            self.check_all(batch.to_vec()).await?;
        }
        if !earlier.is_empty() {
            // A new set has a new order, so that the next pass starts with other keys.
            let mut retry = retry.lock();
            *retry = mem::take(&mut *retry).into_iter().collect();
        }
        Ok(())
    }

    async fn drain(&mut self, index: fn(&mut Records) -> &mut DueIndex) -> Result<(), Error> {
        let (locks, time) = (&self.shared.ledger.locks, &self.shared.layer.time);
        let (mut now, mut shard) = (time.now(), 0);
        loop {
            let mut batch = Vec::new();
            while batch.len() < BATCH
                && let Some(mut records) = locks.nth_state(shard)
            {
                let due = std::iter::from_fn(|| index(&mut records).pop_due(now));
                batch.extend(due.take(BATCH - batch.len()));
                shard += usize::from(batch.len() < BATCH);
            }
            if batch.is_empty() {
                return Ok(());
            }
            self.check_all(batch).await?;
            // If the clock has stepped back, what was due is not any more.
            now = now.min(time.now());
        }
    }

    /// Fails only if the store seems to be down. Whatever is not settled goes into the backlog.
    async fn check_all(&mut self, keys: Vec<Key>) -> Result<(), Error> {
        let mode = self.mode;
        let mut batch =
            Batch { unsettled: keys.into_iter().map(Some).collect(), backlog: self.backlog };
        let mut waiting = FuturesUnordered::new();
        for slot in &mut batch.unsettled {
            let goes_on = self.failures < MAX_FAILURES && !self.is_unwanted();
            let Some(key) = slot.clone().filter(|_| goes_on) else { break };
            match self.shared.check(key, mode) {
                Detached::Done(Some(result)) => self.tally(slot, result),
                work => waiting.push(async move {
                    let result = match mode {
                        Mode::Thorough => work.await,
                        _ => timeout(STALL, work).await.unwrap_or(Err(Error::Timeout)),
                    };
                    (slot, result)
                }),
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
        if self.is_unwanted() {
            return Err(Error::Closed);
        }
        yield_now().await;
        self.error.clone().filter(|_| self.failures >= MAX_FAILURES).map_or(Ok(()), Err)
    }

    /// Whether the service was closed or dropped while the background sweeper was at work.
    fn is_unwanted(&self) -> bool {
        self.mode != Mode::Thorough && Arc::strong_count(self.shared) == 1
    }

    fn tally(&mut self, slot: &mut Option<Key>, result: Result<Option<Option<Timestamp>>, Error>) {
        match result {
            Ok(Some(reclaimed)) => {
                self.reclaimed += u64::from(reclaimed.is_some());
                self.oldest = self.oldest.min(reclaimed.unwrap_or(Timestamp::NEVER));
                self.failures = 0;
                *slot = None;
            }
            Ok(None) => {}
            // That is one entry's trouble, and no sign that the store is down.
            Err(error @ Error::Damaged { .. }) => {
                self.error =
                    self.error.take().or(Some(error).filter(|_| self.mode == Mode::Thorough));
            }
            Err(error) => {
                self.failures += 1;
                self.error = Some(error);
            }
        }
    }
}
