//! Turns what is due into events.
//!
//! Keyspace notifications come only when the server happens to reclaim a key, which can take an hour.
//! So each write also puts its key in a due set, and each instance with events on looks at that set
//! when its first entry is due. An instance that falls behind slows its own writes down. The writes of
//! other instances then claim entries too: see `help_claim` in `due.lua`.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::{join, join_all, try_join_all};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, MissedTickBehavior, interval_at, timeout},
};

use super::{
    backfill::backfill, log::Position, periods::Periods, trimmer::keep_trimming, wakeups::Wakeups,
};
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
    pub(super) periods: Periods,
    settings: Mutex<Option<LogSettings>>,
    /// The last event of each bucket. Empty until events start, and once the store is closed.
    pub(super) heads: watch::Sender<Vec<Position>>,
    pub(super) subscribed: watch::Sender<bool>,
    poller: Background,
    backfill: Background,
    trimmer: Background,
}

struct Claimed {
    reported: u64,
    /// Whether more entries may be due already.
    has_more: bool,
    next_due_in: Duration,
}

impl Claimer {
    pub(crate) fn new(commands: Arc<Commands>, poll_interval: Duration) -> Self {
        Self {
            periods: Periods::new(commands.layout.buckets(), poll_interval),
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
        let (commands, periods) = (Arc::downgrade(&self.commands), self.periods);
        let (supervisor, polled) = (&self.commands.router.supervisor, commands.clone());
        self.poller.start(supervisor, move || {
            let (claimer, wakeups) = (claimer.clone(), Wakeups::new(buckets));
            Poller { claimer, periods, wakeups }.run(polled.clone(), subscribed.clone(), buckets)
        });
        let heads = self.heads.subscribe();
        self.trimmer.start(supervisor, move || {
            keep_trimming(commands.clone(), heads.clone(), periods.heartbeat)
        });
        Ok(())
    }

    /// Logs an event for each expired entry, and gives their number.
    pub(crate) async fn sweep(self: &Arc<Self>) -> Result<u64, Error> {
        if self.settings.lock().is_none() {
            return Ok(0);
        }
        let counts =
            try_join_all((0..self.commands.layout.buckets()).map(|bucket| self.drain(bucket)));
        Ok(counts.await?.into_iter().map(|claimed| claimed.reported).sum())
    }

    /// Claims until nothing in `bucket` is due.
    async fn drain(self: &Arc<Self>, bucket: usize) -> Result<Claimed, Error> {
        let (mut reported, mut sweeping) = (0, self.commands.throttle.begin_sweep());
        loop {
            let claimed = self.claim(bucket, false).await?;
            reported += claimed.reported;
            if !claimed.has_more {
                return Ok(Claimed { reported, ..claimed });
            }
            sweeping.progress(claimed.reported as usize);
        }
    }

    /// With `configure`, it only makes this instance's settings those of the prefix.
    async fn claim(self: &Arc<Self>, bucket: usize, configure: bool) -> Result<Claimed, Error> {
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
        let (reported, has_more, head, scanned, millis_to_next): (u64, bool, Position, bool, u64) =
            self.commands.run(call).await?;
        self.heads.send_if_modified(|heads| {
            heads.get_mut(bucket).is_some_and(|known| std::mem::replace(known, head) != head)
        });
        if !scanned {
            self.start_backfill();
        }
        Counter::Swept.add(reported);
        Ok(Claimed { reported, has_more, next_due_in: Duration::from_millis(millis_to_next) })
    }

    fn start_backfill(&self) {
        let commands = Arc::downgrade(&self.commands);
        self.backfill.start(&self.commands.router.supervisor, move || backfill(commands.clone()));
    }
}

/// Looks at each bucket when its first entry is due, and when it is woken.
struct Poller {
    claimer: Weak<Claimer>,
    periods: Periods,
    wakeups: Wakeups,
}

impl Poller {
    async fn run(
        self,
        commands: Weak<Commands>,
        mut subscribed: watch::Receiver<bool>,
        buckets: usize,
    ) {
        let polling = async {
            let _ = timeout(GRACE, subscribed.wait_for(|&subscribed| subscribed)).await.is_ok();
            // Busy buckets poll at the same moment, so that their commands share packets.
            let start = Instant::now();
            join_all((0..buckets).map(|bucket| self.poll(bucket, start))).await
        };
        join(self.wakeups.follow_primaries(commands, self.periods.heartbeat), polling).await;
    }

    async fn poll(&self, bucket: usize, start: Instant) {
        let Self { periods, wakeups, .. } = self;
        let mut ticks = interval_at(start, periods.tick);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut failing = false;
        loop {
            ticks.tick().await;
            let Some(claimer) = self.claimer.upgrade() else { return };
            // This is asked first, so that no write can fall between the claim and the wake-ups.
            let gets_wakeups = wakeups.come_from(&claimer.commands.router.node(bucket));
            let drained = claimer.drain(bucket).await;
            drop(claimer);
            if let (Err(error), false) = (&drained, failing) {
                tracing::warn!(%error, bucket, "claiming expired entries failed, and will be tried again");
            }
            failing = drained.is_err();
            let pause = match drained {
                Ok(claimed) if gets_wakeups => claimed.next_due_in.min(periods.routine()),
                Ok(claimed) => claimed.next_due_in.min(periods.poll),
                Err(_) => periods.poll.max(10 * periods.tick),
            };
            let _ = timeout(pause, wakeups.wait(bucket)).await;
        }
    }
}
