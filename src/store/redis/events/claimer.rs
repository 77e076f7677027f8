//! Turns what is due into events.
//!
//! Keyspace notifications come only when the server happens to reclaim a key, which can take an hour.
//! So each write also puts its key in a due set, and each instance with events on polls that.

use std::{
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{
    TryStreamExt,
    future::{join_all, try_join_all},
};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, MissedTickBehavior, interval_at, sleep, timeout},
};

use super::log::Position;
use crate::{
    protocol::{Error, Key, LogSettings},
    store::redis::{
        commands::{Commands, FastPaths, script},
        transport::Effect,
    },
    sync::Background,
    telemetry::Counter,
};

/// How long the first claim waits for a subscriber, who would miss what expired while no instance ran.
const GRACE: Duration = Duration::from_millis(200);
/// How many polls there are to each trim of the log.
const TRIM_EVERY: u64 = 20;

/// Polls the due sets, and has the server log an event for each entry that has expired.
pub(crate) struct Claimer {
    pub(super) commands: Arc<Commands>,
    settings: Mutex<Option<LogSettings>>,
    /// The last event of each bucket. Empty until events start, and once the store is closed.
    pub(super) heads: watch::Sender<Vec<Position>>,
    pub(super) subscribed: watch::Sender<bool>,
    poller: Background,
    backfill: Background,
}

/// What a claim does besides reporting entries.
#[derive(Clone, Copy, PartialEq)]
enum Extra {
    Nothing,
    /// Makes this instance's settings those of the prefix.
    Configure,
    Trim,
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
        }
    }

    pub(crate) fn close(&self) {
        self.poller.stop();
        self.backfill.stop();
        self.heads.send_replace(Vec::new());
    }

    pub(crate) async fn start(self: &Arc<Self>, settings: LogSettings) -> Result<(), Error> {
        let buckets = self.commands.layout.buckets();
        *self.settings.lock() = Some(settings);
        self.heads.send_modify(|heads| heads.resize(buckets, Position::default()));
        try_join_all((0..buckets).map(|bucket| self.claim(bucket, &[], Extra::Configure))).await?;
        self.commands.fast_paths.note_events(true, self.commands.fast_paths.now());

        let (claimer, subscribed) = (Arc::downgrade(self), self.subscribed.subscribe());
        self.poller.start(&self.commands.router.supervisor, move || {
            poll_all(claimer.clone(), subscribed.clone(), buckets)
        });
        Ok(())
    }

    /// Logs an event for each expired entry, and gives their number.
    pub(crate) async fn sweep(self: &Arc<Self>) -> Result<u64, Error> {
        if self.settings.lock().is_none() {
            return Ok(0);
        }
        let counts = try_join_all(
            (0..self.commands.layout.buckets()).map(|bucket| self.drain(bucket, Extra::Nothing)),
        );
        Ok(counts.await?.into_iter().sum())
    }

    /// Claims until nothing in `bucket` is due. A script must be told its keys, so each reply names
    /// the keys for the next call.
    async fn drain(self: &Arc<Self>, bucket: usize, extra: Extra) -> Result<u64, Error> {
        let (mut total, mut due) = self.claim(bucket, &[], extra).await?;
        while !due.is_empty() {
            let (reported, next) = self.claim(bucket, &Vec::from_iter(&due), extra).await?;
            (total, due) = (total + reported, next);
        }
        Ok(total)
    }

    async fn claim(
        self: &Arc<Self>,
        bucket: usize,
        keys: &[&Key],
        extra: Extra,
    ) -> Result<(u64, Vec<Key>), Error> {
        let settings = self.settings.lock().clone().ok_or(Error::EventsOff)?;
        let call = self
            .commands
            .invocation(&script::CLAIM, bucket, keys, 0)
            .arg(if settings.shadow_copies { "values" } else { "keys" })
            .arg(settings.retention_millis)
            .arg(settings.capacity.div_ceil(self.commands.layout.buckets() as u64))
            .arg(extra == Extra::Configure)
            .arg((extra == Extra::Trim).then_some(LogSettings::LINGER_MILLIS));
        let (reported, head, scanned, due): (u64, Position, bool, Vec<Bytes>) =
            self.commands.run(call).await?;
        self.heads.send_if_modified(|heads| {
            heads.get_mut(bucket).is_some_and(|known| std::mem::replace(known, head) != head)
        });
        if !scanned {
            self.start_backfill();
        }
        Counter::Swept.add(reported);
        Ok((reported, due.into_iter().map(Key::from).collect()))
    }

    fn start_backfill(self: &Arc<Self>) {
        let claimer = Arc::downgrade(self);
        self.backfill.start(&self.commands.router.supervisor, move || {
            let claimer = claimer.clone();
            async move {
                if let Err(error) = backfill(&claimer).await {
                    tracing::debug!(%error, "the keys from before events were on are not all tracked yet");
                    sleep(Duration::from_secs(1)).await;
                }
            }
        });
    }

    async fn track_all(self: Arc<Self>) -> Result<(), Error> {
        let mut pages = pin!(Arc::clone(&self.commands).scan(Key::default()));
        while let Some(page) = pages.try_next().await? {
            let buckets = self.commands.layout.by_bucket(&page);
            try_join_all(
                buckets.iter().map(|(&bucket, keys)| self.claim(bucket, keys, Extra::Nothing)),
            )
            .await?;
        }
        Ok(())
    }
}

/// Tracks the keys that were written while events were off. The second scan finds what other
/// instances wrote before they learned that events are on.
async fn backfill(claimer: &Weak<Claimer>) -> Result<(), Error> {
    let upgrade = || claimer.upgrade().ok_or(Error::Closed);
    upgrade()?.track_all().await?;
    sleep(Duration::from_millis(FastPaths::TRUST_MILLIS + 100)).await;
    upgrade()?.track_all().await?;
    let commands = Arc::clone(&upgrade()?.commands);
    for bucket in 0..commands.layout.buckets() {
        let done = ("HSET", commands.layout.own_key(bucket, "settings", b""), "scanned", 1);
        commands.router.query::<()>(bucket, done, Effect::Repeatable).await?;
    }
    Ok(())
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
    for count in 0_u64.. {
        ticks.tick().await;
        let Some(claimer) = claimer.upgrade() else { return };
        let drained = claimer
            .drain(bucket, if count % TRIM_EVERY == 0 { Extra::Trim } else { Extra::Nothing })
            .await;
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
