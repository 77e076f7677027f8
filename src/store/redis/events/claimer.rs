//! Turns what is due into events.
//!
//! Keyspace notifications come only when the server happens to reclaim a key, which can take an hour.
//! So each write also puts its key in a due set, and each instance with events on polls that.
//! Once polling falls behind, the writes claim entries too: see `help_claim` in `due.lua`.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, MissedTickBehavior, interval_at, sleep, timeout},
};

use super::{backfill::backfill, log::Position, trimmer::keep_trimming};
use crate::{
    protocol::{Error, LogSettings},
    store::redis::commands::{Commands, TrackedKeys, script},
    sync::Background,
    telemetry::Counter,
};

/// How long the first claim waits for a subscriber, who would miss what expired while no instance ran.
const GRACE: Duration = Duration::from_millis(200);

/// Polls the due sets, and has the server log an event for each entry that has expired.
pub(crate) struct Claimer {
    pub(super) commands: Arc<Commands>,
    settings: Mutex<Option<LogSettings>>,
    /// The last event of each bucket. Empty until events start, and once the store is closed.
    pub(super) heads: watch::Sender<Vec<Position>>,
    pub(super) subscribed: watch::Sender<bool>,
    poller: Background,
    backfill: Background,
    trimmer: Background,
}

impl Claimer {
    pub(crate) fn new(commands: Arc<Commands>) -> Self {
        Self {
            commands,
            settings: Mutex::default(),
            heads: watch::Sender::default(),
            subscribed: watch::Sender::default(),
            poller: Background::default(),
            backfill: Background::default(),
            trimmer: Background::default(),
        }
    }

    pub(crate) fn close(&self) {
        self.poller.stop();
        self.backfill.stop();
        self.trimmer.stop();
        self.heads.send_replace(Vec::new());
    }

    pub(crate) async fn start(self: &Arc<Self>, settings: LogSettings) -> Result<(), Error> {
        let buckets = self.commands.layout.buckets();
        let tracked = TrackedKeys::of(&settings);
        *self.settings.lock() = Some(settings);
        self.heads.send_modify(|heads| heads.resize(buckets, Position::default()));
        try_join_all((0..buckets).map(|bucket| self.claim(bucket, true))).await?;
        // No reply to a call from before may take its place.
        self.commands.fast_paths.note_tracked(tracked, self.commands.fast_paths.now() + 1);

        let (claimer, subscribed) = (Arc::downgrade(self), self.subscribed.subscribe());
        self.poller.start(&self.commands.router.supervisor, move || {
            poll_all(claimer.clone(), subscribed.clone(), buckets)
        });
        let commands = Arc::downgrade(&self.commands);
        self.trimmer
            .start(&self.commands.router.supervisor, move || keep_trimming(commands.clone()));
        Ok(())
    }

    /// Logs an event for each expired entry, and gives their number.
    pub(crate) async fn sweep(self: &Arc<Self>) -> Result<u64, Error> {
        if self.settings.lock().is_none() {
            return Ok(0);
        }
        let counts =
            try_join_all((0..self.commands.layout.buckets()).map(|bucket| self.drain(bucket)));
        Ok(counts.await?.into_iter().sum())
    }

    /// Claims until nothing in `bucket` is due.
    async fn drain(self: &Arc<Self>, bucket: usize) -> Result<u64, Error> {
        let mut total = 0;
        loop {
            let (reported, has_more) = self.claim(bucket, false).await?;
            total += reported;
            if !has_more {
                return Ok(total);
            }
        }
    }

    /// Gives how many entries it reported, and whether more may be due. With `configure`, it only
    /// makes this instance's settings those of the prefix.
    async fn claim(self: &Arc<Self>, bucket: usize, configure: bool) -> Result<(u64, bool), Error> {
        let settings = self.settings.lock().clone().ok_or(Error::EventsOff)?;
        let call = self
            .commands
            .invocation(&script::CLAIM, bucket, &[], 0)
            .arg(configure)
            .arg(if settings.shadow_copies { "values" } else { "keys" })
            .arg(settings.retention_millis)
            .arg(settings.capacity.div_ceil(self.commands.layout.buckets() as u64))
            // Lua's numbers are exact only up to 2^53.
            .arg(settings.capacity_bytes.min(1 << 53))
            .arg(&TrackedKeys::of(&settings).0[..]);
        let (reported, has_more, head, scanned): (u64, bool, Position, bool) =
            self.commands.run(call).await?;
        self.heads.send_if_modified(|heads| {
            heads.get_mut(bucket).is_some_and(|known| std::mem::replace(known, head) != head)
        });
        if !scanned {
            self.start_backfill();
        }
        Counter::Swept.add(reported);
        Ok((reported, has_more))
    }

    fn start_backfill(&self) {
        let commands = Arc::downgrade(&self.commands);
        self.backfill.start(&self.commands.router.supervisor, move || backfill(commands.clone()));
    }
}

async fn poll_all(claimer: Weak<Claimer>, mut subscribed: watch::Receiver<bool>, buckets: usize) {
    let _ = timeout(GRACE, subscribed.wait_for(|&subscribed| subscribed)).await.is_ok();
    // All buckets poll at the same moment, so that their commands share packets.
    let (start, period) =
        (Instant::now(), Duration::from_millis(if buckets == 1 { 25 } else { 50 }));
    join_all((0..buckets).map(|bucket| poll(&claimer, bucket, start, period))).await;
}

async fn poll(claimer: &Weak<Claimer>, bucket: usize, start: Instant, period: Duration) {
    let mut ticks = interval_at(start, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut failing = false;
    loop {
        ticks.tick().await;
        let Some(claimer) = claimer.upgrade() else { return };
        let drained = claimer.drain(bucket).await;
        if let (Err(error), false) = (&drained, failing) {
            tracing::warn!(%error, bucket, "claiming expired entries failed, and will be tried again");
        }
        failing = drained.is_err();
        drop(claimer);
        if failing {
            sleep(10 * period).await;
        }
    }
}
