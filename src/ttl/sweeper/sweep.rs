//! Finds all that is due: in the records, in the store's own index, or in a list of its keys.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, future::select, stream};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use super::{
    backlog::Backlog,
    drain::Drain,
    helpers::reclaim_pages,
    pass::{BATCH, Mode, Pass},
};
use crate::{
    protocol::{Error, Key, Kind, Listed, Op, Response, Timestamp, send},
    sync::catch_panic,
    ttl::{engine::Engine, index::Queue},
};

/// The pause between two sweeps.
pub(in crate::ttl) const TICK: Duration = Duration::from_millis(200);
/// The longest pause after a sweep that failed.
pub(in crate::ttl) const MAX_BACKOFF: Duration = Duration::from_secs(2);
/// How often a plain store's keys are listed again, to find the entries of a service that has ended.
const RESCAN: Duration = Duration::from_secs(60);
/// The pause before a rescan is at least this many times as long as the last scan took.
const RESCAN_PAUSE_RATIO: u32 = 100;
/// A rescan leaves an entry to the service that wrote it, and so its event, for this long.
const OWNER_GRACE_MILLIS: u64 = 5000;

pub(in crate::ttl) struct Sweeper {
    pub(super) engine: Arc<Engine>,
    backlog: Arc<Backlog>,
    /// When to list the store's keys again. `None` before the first scan. Held while one runs.
    next_scan: Mutex<Option<Instant>>,
    /// Held by the pass that is taking keys out of the records.
    turn: Arc<Mutex<()>>,
}

impl Sweeper {
    pub(in crate::ttl) fn new(engine: Arc<Engine>) -> Self {
        Self { engine, backlog: Arc::default(), next_scan: Mutex::default(), turn: Arc::default() }
    }

    pub(in crate::ttl) fn backlog_len(&self) -> usize {
        self.backlog.len()
    }

    /// Reclaims what is due, and says how many entries that was.
    pub(in crate::ttl) async fn sweep(&self, mode: Mode) -> Result<u64, Error> {
        let mut pass = Pass::new(&self.engine, &self.backlog, mode);
        let scan = catch_panic(self.scan(&mut pass));
        let scanned = match mode {
            Mode::Thorough => scan.await,
            _ => select(pin!(scan), pin!(self.keep_reclaiming())).await.factor_first().0,
        };
        let reclaimed = if mode == Mode::Startup { Ok(()) } else { self.reclaim(&mut pass).await };
        pass.finish(reclaimed.and(scanned))
    }

    /// Runs beside a scan, which lasts as long as the store takes to list its keys. It never ends.
    async fn keep_reclaiming(&self) -> Result<(), Error> {
        let mut pause = TICK;
        loop {
            sleep(pause).await;
            let mut pass = Pass::new(&self.engine, &self.backlog, Mode::Background);
            let reclaimed = self.reclaim(&mut pass).await;
            pause = pass.finish(reclaimed).map_or(MAX_BACKOFF, |_| TICK);
        }
    }

    /// Lists the keys of a plain store, if that is due. The first scan gives each key a record. Later
    /// ones only reclaim what another service should have reclaimed some time ago.
    async fn scan<'a>(&'a self, pass: &mut Pass<'a>) -> Result<(), Error> {
        let mut next_scan = self.next_scan.lock().await;
        let (began, is_first) = (Instant::now(), next_scan.is_none());
        let is_due = next_scan.is_none_or(|due| due <= began && pass.mode == Mode::Background);
        if self.engine.capabilities.kind != Kind::Plain || !is_due {
            return Ok(());
        }
        let list = Op::Keys { prefix: Key::default() };
        if let Some(listing) = self.engine.background_handle().call_optional(list).await? {
            let mut pages = listing.into_listing()?.try_chunks(BATCH);
            while let Some(page) = pages.try_next().await.map_err(|failed| failed.1)? {
                let keys = if is_first { self.record(page) } else { self.overdue(page).await };
                pass.reclaim(self.backlog.batch(keys)).await?;
                pass.pause().await?;
            }
        }
        *next_scan = Some(Instant::now() + RESCAN.max(began.elapsed() * RESCAN_PAUSE_RATIO));
        Ok(())
    }

    /// Records the deadlines that the listing has, and gives the keys that must be read for theirs.
    fn record(&self, page: Vec<Listed>) -> Vec<Key> {
        let mut unknown = Vec::new();
        for Listed { key, deadline } in page {
            match deadline {
                Some(deadline) => self.engine.index.restore(&key, deadline),
                None => unknown.push(key),
            }
        }
        unknown
    }

    /// The keys whose deadline passed more than the grace ago.
    async fn overdue(&self, page: Vec<Listed>) -> Vec<Key> {
        let cutoff = self.engine.layer.clock.now().minus(OWNER_GRACE_MILLIS);
        let overdue = stream::iter(page).map(|Listed { key, deadline }| async move {
            let deadline = match deadline {
                Some(deadline) => deadline,
                None => self.unrecorded_deadline(&key).await?,
            };
            (deadline <= cutoff).then_some(key)
        });
        let overdue = overdue.buffer_unordered(self.engine.concurrency());
        overdue.filter_map(std::future::ready).collect().await
    }

    /// Reads the deadline of a key that has no record. One that has is reclaimed by that.
    async fn unrecorded_deadline(&self, key: &Key) -> Option<Timestamp> {
        if self
            .engine
            .index
            .with_records(key, |records, hash| records.deadlines.contains(hash, key))
        {
            return None;
        }
        let found = send(self.engine.store(), Op::Get { key: key.clone() }).await;
        Some(found.and_then(Response::into_value).ok()??.open().1?.deadline())
    }

    /// Fresh work goes first, so that keys which keep failing cannot starve it.
    async fn reclaim<'a>(&'a self, pass: &mut Pass<'a>) -> Result<(), Error> {
        // A pass that is stuck on one key must not keep the background sweeper from the others.
        pass.turn = pass.mode.wait(Arc::clone(&self.turn).lock_owned()).await.ok().map(Arc::new);
        let earlier = self.backlog.take();
        let store = &self.engine.capabilities;
        match store.kind {
            Kind::Plain => {
                self.reclaim_recorded(pass, Queue::Deadlines).await?;
                if store.hints.due_index {
                    self.reclaim_listed_as_due(pass).await?;
                }
            }
            Kind::Indexed { .. } => self.reclaim_listed_as_due(pass).await?,
            Kind::Native(_) => {}
        }
        self.reclaim_recorded(pass, Queue::Rechecks).await?;
        pass.reclaim(earlier).await
    }

    async fn reclaim_recorded(&self, pass: &mut Pass<'_>, queue: Queue) -> Result<(), Error> {
        let Some(pages) = Drain::new(&self.engine, queue) else { return Ok(()) };
        reclaim_pages(pass, stream::iter(pages).map(Ok)).await
    }

    async fn reclaim_listed_as_due(&self, pass: &mut Pass<'_>) -> Result<(), Error> {
        let now = self.engine.layer.clock.now();
        let due = send(self.engine.store(), Op::Due { now }).await?.into_listing()?;
        reclaim_pages(pass, due.try_chunks(BATCH).map_err(|failed| failed.1)).await
    }
}
