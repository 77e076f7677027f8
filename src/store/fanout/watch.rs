//! Keeps the followers in line with the writes that others make to the authority.

use std::{
    sync::{Arc, Weak, atomic::Ordering},
    time::Duration,
};

use futures_util::{
    StreamExt,
    future::{join_all, poll_immediate},
};
use tokio::{
    runtime::Handle,
    time::{Instant, timeout},
};

use super::{branches::Branches, plan::Follow, trust::MAX_LAG};
use crate::{
    protocol::{Change, Changes, Error, Extensions, Guard, Hello, Key, Op, Response, handshake},
    sync::{Progress, detach},
    telemetry::Counter,
};

/// The pause before an authority that failed to answer a `Watch` is asked again.
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// Past this many, the writes whose report never came are forgotten.
const MAX_OWN_WRITES: usize = 4096;

impl Branches {
    /// Starts to watch the authority, unless that is under way. A read that finds the followers
    /// untrusted calls this, which also resumes a watch whose runtime has shut down.
    pub(super) fn watch_in_background(self: &Arc<Self>) {
        let Ok(mut last_try) = Arc::clone(&self.last_watch).try_lock_owned() else { return };
        if last_try.is_some_and(|at| at.elapsed() < RETRY_AFTER) {
            return;
        }
        let asking =
            self.authority().send(Op::Watch { prefix: Key::default() }, &Extensions::default());
        let branches = Arc::downgrade(self);
        drop(detach(Progress::committed(), async move {
            match asking.await {
                Ok(Response::Changes(changes)) => follow_changes(&branches, changes).await,
                Ok(_) | Err(Error::Unsupported { .. }) => {
                    branches.upgrade().iter().for_each(|branches| branches.trust.grant());
                }
                Err(error) => tracing::debug!(%error, "the last target cannot be watched"),
            }
            branches.upgrade().iter().for_each(|branches| branches.watch_began.notify_waiters());
            *last_try = Some(Instant::now());
            Ok(())
        }));
    }

    /// Starts to watch, and waits a moment for the first report, so that the first requests can use
    /// the followers.
    pub(super) async fn start_watching(self: &Arc<Self>) {
        if self.followers().is_empty() {
            return;
        }
        let mut began = Box::pin(self.watch_began.notified());
        self.watch_in_background();
        if poll_immediate(&mut began).await.is_none() && Handle::try_current().is_ok() {
            let _ = timeout(MAX_LAG / 2, began).await;
        }
    }

    /// Notes that the report of a write will drop the copy that the write leaves. A follower that
    /// no read repairs then needs `follow` again.
    pub(super) fn expect_report(&self, key: &Key, follow: &Follow) {
        if self.followers().iter().any(|follower| !follower.repair) {
            let mut own_writes = self.own_writes.lock();
            if own_writes.len() >= MAX_OWN_WRITES {
                own_writes.clear();
            }
            let earlier = own_writes.get(key).map_or(0, |(_, count)| *count);
            own_writes.insert(key.clone(), (follow.clone(), earlier + 1));
        }
    }

    fn take_own_write(&self, key: &Key) -> Option<Follow> {
        let mut own_writes = self.own_writes.lock();
        let (follow, count) = own_writes.remove(key)?;
        if count > 1 {
            own_writes.insert(key.clone(), (follow.clone(), count - 1));
        }
        Some(follow)
    }

    /// The followers stop serving `key` at once. They drop it under its lock, and so after any
    /// repair that read the older value.
    async fn invalidate(self: Arc<Self>, key: Key) {
        let pending = self.begin_write(&key);
        let locks = &self.locks.keys;
        let _lock = loop {
            if let Ok(lock) = locks.lock(key.hash_code()).await {
                break lock;
            }
        };
        let extensions = Extensions::default();
        if let Some(follow) = self.take_own_write(&key) {
            return self.follow(&key, &follow, pending, &extensions).await;
        }
        for (follower, pending) in self.followers().iter().zip(pending) {
            // With the guard, a durable follower writes nothing for a key that it lacks.
            match follower.drop_copy(&key, Guard::Present, &extensions).await {
                Ok(dropped) => {
                    Counter::Invalidations.add(dropped.into());
                    pending.in_line();
                }
                Err(error) => follower.log_stale(&error),
            }
        }
    }

    /// Empties the followers, but with `spare_bounded` not those that have a `max_ttl`. If no changes
    /// are `reported`, the others keep their copies only briefly from here on.
    async fn start_over(self: &Arc<Self>, reported: bool, spare_bounded: bool) {
        self.trust.withdraw();
        let bounded = join_all(self.followers().iter().map(|follower| async {
            !reported
                && handshake(follower.service.get_ref().clone(), Hello::default())
                    .await
                    .is_ok_and(|store| store.max_ttl.is_some())
        }));
        let bounded = bounded.await;
        // A copy that is on its way between targets may have been read before the gap.
        let no_copying = self.locks.clearing.write().await;
        for (follower, bounded) in self.followers().iter().zip(bounded) {
            follower.short_lived.store(!reported && !bounded, Ordering::SeqCst);
            if !(bounded && spare_bounded) {
                follower.stale.start_over();
            }
        }
        drop(no_copying);
        // A slow follower stays stale meanwhile, and holds up no other.
        drop(self.catch_up_now());
    }
}

/// Holds no strong reference while it waits, so it ends at the first report after the fanout is
/// dropped.
async fn follow_changes(branches: &Weak<Branches>, mut changes: Changes) {
    // `None` until the first report.
    let mut reported = None;
    while let (Some(change), Some(branches)) = (changes.next().await, branches.upgrade()) {
        match change {
            Change::Key(key) => {
                let Ok(turn) = Arc::clone(&branches.invalidations).acquire_owned().await else {
                    return;
                };
                drop(detach(Progress::committed(), async move {
                    branches.invalidate(key).await;
                    drop(turn);
                    Ok(())
                }));
            }
            Change::Gap => {
                if reported.replace(true).is_some() {
                    tracing::info!("changes may have been missed, so the copies are dropped");
                    Counter::TierResets.add(1);
                }
                branches.start_over(true, false).await;
            }
            Change::Heartbeat(heard) if reported == Some(true) => {
                branches.trust.extend(heard);
                branches.watch_began.notify_waiters();
            }
            Change::Unreported if reported != Some(false) => {
                branches.start_over(false, reported.replace(false).is_none()).await;
                branches.trust.grant();
                branches.watch_began.notify_waiters();
            }
            Change::Heartbeat(_) | Change::Unreported => {}
        }
    }
}
