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

use super::{Server, failure::Effect, hints::Hints, script, subscribe::Position};
use crate::{
    protocol::{Error, Events, Key},
    sync::Background,
    telemetry::Counter,
};

/// How long the first claim waits for a subscriber, who would miss what lapsed while no instance ran.
const GRACE: Duration = Duration::from_millis(200);
/// Every this many polls, the log is trimmed.
const TRIM_EVERY: u64 = 20;

#[derive(Default)]
pub(super) struct Claims {
    settings: Mutex<Option<Events>>,
    /// The last event of each bucket. Empty until events start, and once the store is closed.
    pub(super) heads: watch::Sender<Vec<Position>>,
    pub(super) subscribed: watch::Sender<bool>,
    poller: Background,
    backfill: Background,
}

#[derive(Clone, Copy, PartialEq)]
enum Extra {
    Nothing,
    /// Makes this instance's settings those of the prefix.
    Configure,
    Trim,
}

impl Claims {
    pub(super) fn close(&self) {
        self.poller.stop();
        self.backfill.stop();
        self.heads.send_replace(Vec::new());
    }
}

impl Server {
    pub(super) async fn start_events(self: &Arc<Self>, settings: Events) -> Result<(), Error> {
        let buckets = self.layout.buckets();
        *self.claims.settings.lock() = Some(settings);
        self.claims.heads.send_modify(|heads| heads.resize(buckets, Position::default()));
        try_join_all((0..buckets).map(|bucket| self.claim(bucket, &[], Extra::Configure))).await?;
        self.hints.note_events(true, self.hints.now());

        let (server, mut subscribed) = (Arc::downgrade(self), self.claims.subscribed.subscribe());
        self.claims.poller.start(async move {
            let _ = timeout(GRACE, subscribed.wait_for(|&subscribed| subscribed)).await.is_ok();
            // All buckets poll at the same moment, so that their commands share packets.
            let (start, period) =
                (Instant::now(), Duration::from_millis(if buckets == 1 { 25 } else { 50 }));
            join_all((0..buckets).map(|bucket| poll(&server, bucket, start, period))).await;
        });
        Ok(())
    }

    /// Reports all that is due, and says how much that was.
    pub(super) async fn sweep(self: &Arc<Self>) -> Result<u64, Error> {
        if self.claims.settings.lock().is_none() {
            return Ok(0);
        }
        let counts = try_join_all(
            (0..self.layout.buckets()).map(|bucket| self.drain(bucket, Extra::Nothing)),
        );
        Ok(counts.await?.into_iter().sum())
    }

    /// A script must be told its keys, so each call names those for the next.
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
        let settings = self.claims.settings.lock().ok_or(Error::EventsOff)?;
        let call = self
            .invocation(&script::CLAIM, bucket, keys, None, true)
            .arg(if settings.shadow_copies { "values" } else { "keys" })
            .arg(settings.retention)
            .arg(settings.capacity.div_ceil(self.layout.buckets() as u64))
            .arg(extra == Extra::Configure)
            .arg((extra == Extra::Trim).then_some(Events::LINGER_MILLIS));
        let (reported, head, scanned, due): (u64, Position, bool, Vec<Bytes>) =
            self.run(call).await?;
        self.claims.heads.send_if_modified(|heads| {
            heads.get_mut(bucket).is_some_and(|known| std::mem::replace(known, head) != head)
        });
        if !scanned {
            self.start_backfill();
        }
        Counter::Swept.add(reported);
        Ok((reported, due.into_iter().map(Key::from).collect()))
    }

    fn start_backfill(self: &Arc<Self>) {
        let server = Arc::downgrade(self);
        self.claims.backfill.start(async move {
            if let Err(error) = backfill(&server).await {
                tracing::debug!(%error, "the keys from before events were on are not all tracked yet");
                sleep(Duration::from_secs(1)).await;
            }
        });
    }

    async fn track_all(self: Arc<Self>) -> Result<(), Error> {
        let mut pages = pin!(Arc::clone(&self).scan(Key::default()));
        while let Some(page) = pages.try_next().await? {
            let buckets = self.layout.by_bucket(&page);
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
async fn backfill(server: &Weak<Server>) -> Result<(), Error> {
    let upgrade = || server.upgrade().ok_or(Error::Closed);
    upgrade()?.track_all().await?;
    sleep(Duration::from_millis(Hints::TRUST_MILLIS + 100)).await;
    upgrade()?.track_all().await?;
    let server = upgrade()?;
    for bucket in 0..server.layout.buckets() {
        let done = ("HSET", server.layout.own_key(bucket, "settings", b""), "scanned", 1);
        server.link.query::<()>(bucket, done, Effect::Repeatable).await?;
    }
    Ok(())
}

async fn poll(server: &Weak<Server>, bucket: usize, start: Instant, period: Duration) {
    let mut ticks = interval_at(start, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut failing = false;
    for count in 0_u64.. {
        ticks.tick().await;
        let Some(server) = server.upgrade() else { return };
        let drained = server
            .drain(bucket, if count % TRIM_EVERY == 0 { Extra::Trim } else { Extra::Nothing })
            .await;
        if let (Err(error), false) = (&drained, failing) {
            tracing::warn!(%error, bucket, "claiming expired entries failed, and will be tried again");
        }
        failing = drained.is_err();
        drop(server);
        if failing {
            sleep(10 * period).await;
        }
    }
}
