//! Reclaims batches of keys, counting the successes and failures of one sweep.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream::FuturesUnordered};
use tokio::{sync::OwnedMutexGuard, time::timeout};

use super::backlog::{Backlog, Batch};
use crate::{
    protocol::{Error, Key, Kind, Listed, Op, Timestamp, send},
    sync::{Detached, Progress, Sweeping, Turns, catch_panic, detach},
    telemetry,
    ttl::engine::{Engine, Reclaimed},
};

/// How many keys a pass takes on before it lets other tasks run.
pub(in crate::ttl) const BATCH: usize = 256;
/// After this many failures in a row the store is taken to be down, and the pass ends.
const MAX_FAILURES: usize = 32;
/// How long the background sweeper waits for anything before it goes on without it.
const STALL: Duration = Duration::from_secs(1);
/// It waits that long again for so many keys of one commit, or a busy store would seem to be down.
const KEYS_PER_STALL: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::ttl) enum Mode {
    /// Only looks for what was stored before the service started.
    Startup,
    /// Skips keys that are busy.
    Background,
    /// Waits for every key.
    Thorough,
}

impl Mode {
    pub(super) async fn wait<T>(self, work: impl Future<Output = T>) -> Result<T, Error> {
        self.wait_for_keys(1, work).await
    }

    async fn wait_for_keys<T>(
        self,
        keys: usize,
        work: impl Future<Output = T>,
    ) -> Result<T, Error> {
        match self {
            Self::Thorough => Ok(work.await),
            Self::Startup | Self::Background => {
                let patience = STALL * (1 + keys / KEYS_PER_STALL) as u32;
                timeout(patience, work).await.map_err(|_| Error::Timeout)
            }
        }
    }
}

/// What came of one unit of work, and for each of its keys whether it was skipped as busy.
type Attempted = Result<(Reclaimed, Vec<bool>), Error>;

pub(super) struct Pass<'a> {
    pub(super) engine: &'a Arc<Engine>,
    pub(super) backlog: &'a Arc<Backlog>,
    pub(super) mode: Mode,
    /// Keeps other passes out of the records. A helper that is cut off ends later than its pass, and
    /// holds the turn until its keys are in the backlog.
    pub(super) turn: Option<Arc<OwnedMutexGuard<()>>>,
    tally: Tally,
    /// Failures since the last success.
    failures: usize,
    /// Slows the writers down if the pass takes long. It has been told of `reported` entries.
    sweeping: Sweeping<'a>,
    reported: u64,
    turns: Turns,
}

/// What a pass has achieved.
pub(super) struct Tally {
    reclaimed: u64,
    /// The earliest deadline among the reclaimed entries.
    oldest: Timestamp,
    error: Option<Error>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(engine: &'a Arc<Engine>, backlog: &'a Arc<Backlog>, mode: Mode) -> Self {
        Self {
            engine,
            backlog,
            mode,
            turn: None,
            tally: Tally { reclaimed: 0, oldest: Timestamp::NEVER, error: None },
            failures: 0,
            sweeping: engine.throttle.begin_sweep(),
            reported: 0,
            turns: Turns::default(),
        }
    }

    /// Gives how many entries were reclaimed.
    pub(super) fn finish(self, result: Result<(), Error>) -> Result<u64, Error> {
        let Tally { reclaimed, oldest, error } = self.tally;
        let lag = self.engine.layer.clock.now().since(oldest);
        telemetry::swept(reclaimed, Duration::from_millis(lag));
        result?;
        match error {
            // Progress means that the store is up, so the background sweeper need not back off.
            Some(error) if self.mode == Mode::Thorough || reclaimed == 0 => Err(error),
            _ => Ok(reclaimed),
        }
    }

    pub(super) fn into_tally(self, result: Result<(), Error>) -> Tally {
        Tally { error: result.err().or(self.tally.error), ..self.tally }
    }

    /// Adds the tally of a helper, which has told the throttle of its own progress.
    pub(super) fn add(&mut self, Tally { reclaimed, oldest, error }: Tally) {
        self.count(reclaimed, oldest);
        self.reported += reclaimed;
        self.tally.error = self.tally.error.take().or(error);
    }

    /// Call it on finding `count` keys that are due, before any further call to the store. Gives
    /// whether more are likely to follow, and the pass is behind.
    pub(super) fn found(&mut self, count: usize) -> bool {
        count >= BATCH && self.sweeping.hold_writers_if_late()
    }

    /// Removes what it can of `page` in one call and the rest one by one, and then pauses.
    pub(super) async fn reclaim_page(&mut self, page: Vec<Listed>) -> Result<(), Error> {
        let (engine, store) = (self.engine, &self.engine.capabilities);
        let in_bulk = store.kind == Kind::Plain && store.hints.bulk_delete;
        let (now, mut together, mut singly) = (engine.layer.clock.now(), Vec::new(), Vec::new());
        for Listed { key, deadline } in page {
            // The clock may have stepped back since the listing, and an event needs its value.
            match deadline.filter(|&at| in_bulk && at <= now && !engine.must_read_first(&key)) {
                Some(deadline) => together.push((key, deadline)),
                None => singly.push(key),
            }
        }
        let singly = self.backlog.batch(singly);
        if matches!(store.kind, Kind::Indexed { .. }) && !engine.log.is_on() {
            // Another service may have turned events on, and these entries then owe it theirs.
            engine.log.status().await?;
        }
        self.delete_in_bulk(together).await?;
        self.reclaim(singly).await?;
        self.pause().await
    }

    /// Removes entries of a plain store in one call, and then reclaims those that it left one by one.
    ///
    /// This takes no lock. It is as if another process had swept, which every operation allows for.
    async fn delete_in_bulk(&mut self, due: Vec<(Key, Timestamp)>) -> Result<(), Error> {
        let Some(oldest) = due.iter().map(|&(_, deadline)| deadline).min() else { return Ok(()) };
        let mut batch = self.backlog.batch(due.iter().map(|(key, _)| key.clone()));
        let store = self.engine.store();
        let left = catch_panic(async {
            let left = send(store, Op::DeleteDue(due)).await?.into_listing()?;
            left.map_ok(|listed| Some(listed.key)).try_collect::<Vec<_>>().await
        });
        if let Ok(Ok(left)) = self.mode.wait(left).await
            && left.len() < batch.keys.len()
        {
            self.count((batch.keys.len() - left.len()) as u64, oldest);
            batch.keys = left;
        }
        self.reclaim(batch).await
    }

    /// Fails only if the store seems to be down. The keys that are not done go into the backlog.
    pub(super) async fn reclaim(&mut self, mut batch: Batch<'a>) -> Result<(), Error> {
        for (index, keys) in batch.keys.chunks_mut(BATCH).enumerate() {
            if index > 0 {
                self.pause().await?;
            }
            self.reclaim_concurrently(keys).await;
        }
        self.check_store_is_up()
    }

    async fn reclaim_concurrently(&mut self, keys: &mut [Option<Key>]) {
        // An indexed store reclaims many keys in one commit.
        let unit = if self.engine.capabilities.kind == Kind::Plain { 1 } else { BATCH };
        let (mode, mut waiting) = (self.mode, FuturesUnordered::new());
        for keys in keys.chunks_mut(unit) {
            if self.check_store_is_up().is_err() {
                break;
            }
            match self.start(keys.iter().flatten().cloned().collect()) {
                Detached::Done(Some(result)) => self.note(keys, result),
                work => waiting.push(async move {
                    let result = mode.wait_for_keys(keys.len(), work).await.flatten();
                    (keys, result)
                }),
            }
            if waiting.len() >= self.engine.concurrency()
                && let Some((keys, result)) = waiting.next().await
            {
                self.note(keys, result);
            }
        }
        while let Some((keys, result)) = waiting.next().await {
            self.note(keys, result);
        }
    }

    /// The work is detached, so that the keys stay locked until the store answers.
    fn start(&self, mut keys: Vec<Key>) -> Detached<(Reclaimed, Vec<bool>)> {
        let (engine, mode) = (Arc::clone(self.engine), self.mode);
        detach(Progress::committed(), async move {
            let locks = &engine.index.locks;
            let (mut held, mut busy) = (Vec::new(), vec![false; keys.len()]);
            if mode == Mode::Thorough {
                held.extend(
                    locks.lock_all(keys.iter().map(|key| key.hash_code()).collect()).await?,
                );
                keys.sort_unstable();
                keys.dedup();
            } else {
                let mut busy = busy.iter_mut();
                keys.retain(|key| {
                    let lock = locks.try_lock(key.hash_code());
                    busy.next().into_iter().for_each(|busy| *busy = lock.is_none());
                    lock.map(|lock| held.push(lock)).is_some()
                });
            }
            Ok((engine.reclaim(keys).await?, busy))
        })
    }

    fn note(&mut self, keys: &mut [Option<Key>], result: Attempted) {
        let (reclaimed, busy) = match result {
            Ok(attempted) => attempted,
            Err(error) => {
                self.failures += keys.len();
                self.tally.error = Some(error);
                return;
            }
        };
        self.count(reclaimed.count, reclaimed.oldest);
        // A damaged entry is no sign that the store is down. An indexed store lists it again itself.
        let keeps_keys =
            reclaimed.damaged.is_some() && self.engine.capabilities.kind == Kind::Plain;
        if let Some(error) = reclaimed.damaged.filter(|_| self.mode == Mode::Thorough) {
            self.tally.error.get_or_insert(error);
        }
        for (key, _) in keys.iter_mut().zip(busy).filter(|(_, busy)| !busy && !keeps_keys) {
            (self.failures, *key) = (0, None);
        }
    }

    fn count(&mut self, reclaimed: u64, oldest: Timestamp) {
        self.tally.reclaimed += reclaimed;
        self.tally.oldest = self.tally.oldest.min(oldest);
    }

    /// Lets other tasks run. Fails if the store seems to be down.
    pub(super) async fn pause(&mut self) -> Result<(), Error> {
        let reclaimed = self.tally.reclaimed;
        let progress = reclaimed - std::mem::replace(&mut self.reported, reclaimed);
        self.sweeping.progress(progress as usize);
        self.turns.step_done().await;
        self.check_store_is_up()
    }

    fn check_store_is_up(&self) -> Result<(), Error> {
        self.tally
            .error
            .as_ref()
            .filter(|_| self.failures >= MAX_FAILURES)
            .cloned()
            .map_or(Ok(()), Err)
    }
}
