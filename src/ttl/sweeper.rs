//! The background task that sweeps. It ends on `close`, or when the last clone of its service goes.

use std::{
    pin::pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::Notify,
    task::AbortHandle,
    time::{Instant, timeout},
};

use super::{
    pass::{BATCH, Backlog, Mode},
    shared::Shared,
};
use crate::{protocol::Store, sync::catch_panic};

pub(super) const TICK: Duration = Duration::from_millis(200);
/// After a pass that found much to do. What expires during a pause takes up room until it ends.
const BUSY_TICK: Duration = Duration::from_millis(20);
/// With events on, the tick is their lag. A store's own index costs more to ask than the records.
const EVENT_TICK: Duration = Duration::from_millis(5);
const STORE_EVENT_TICK: Duration = Duration::from_millis(25);
const TRIM_EVERY: Duration = Duration::from_secs(1);
pub(super) const MAX_BACKOFF: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Sweeper {
    /// Also set if the store needs no sweeper. Cleared if the task's runtime shuts down.
    running: AtomicBool,
    closed: AtomicBool,
    woken: Arc<Notify>,
    task: Mutex<Option<AbortHandle>>,
    pub(super) backlog: Backlog,
    /// Whether the keys that were stored before the service started have their records.
    pub(super) scanned: tokio::sync::Mutex<bool>,
    /// Held by the pass that is taking keys out of the records.
    pub(super) turn: tokio::sync::Mutex<()>,
}

impl Sweeper {
    #[inline]
    pub(super) fn is_running(&self) -> bool {
        self.running.load(Ordering::Relaxed)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    /// Ends the current pause, which may be from before events were on.
    pub(super) fn wake(&self) {
        self.woken.notify_one();
    }

    pub(super) fn close(&self) {
        let mut task = self.task.lock();
        self.closed.store(true, Ordering::Relaxed);
        self.running.store(false, Ordering::Relaxed);
        if let Some(task) = task.take() {
            task.abort();
        }
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        self.close();
    }
}

impl<S: Store> Shared<S> {
    /// Does nothing outside a runtime: the next request tries again.
    #[cold]
    pub(super) fn start_sweeper(self: &Arc<Self>) {
        let Ok(runtime) = Handle::try_current() else { return };
        let mut task = self.sweeper.task.lock();
        if !self.sweeper.is_closed() && !self.sweeper.running.swap(true, Ordering::Relaxed) {
            *task = Some(runtime.spawn(run(Owner(Arc::downgrade(self)))).abort_handle());
        }
    }
}

/// Tells the service when its task is gone, so that the next request starts another.
struct Owner<S>(Weak<Shared<S>>);

impl<S> Drop for Owner<S> {
    fn drop(&mut self) {
        if let Some(shared) = self.0.upgrade() {
            shared.sweeper.running.store(false, Ordering::Relaxed);
        }
    }
}

async fn run<S: Store>(mut owner: Owner<S>) {
    let delays = ExponentialBuilder::new().with_min_delay(TICK).with_max_delay(MAX_BACKOFF);
    let mut backoff = None;
    let (mut mode, mut trimmed) = (Mode::Startup, Instant::now());
    while let Some(shared) = owner.0.upgrade() {
        let pass = catch_panic(async {
            if shared.greet(shared.store()).await?.expiry {
                return Ok(None);
            }
            if let Some(log) = shared.reporter.active().filter(|_| trimmed.elapsed() >= TRIM_EVERY)
            {
                trimmed = Instant::now();
                log.trim(shared.layer.time.now()).await?;
            }
            shared.sweep(mode).await.map(Some)
        });
        let Some(swept) = while_wanted(&shared, pass).await.and_then(Result::transpose) else {
            // The service is gone, or its store reclaims its own entries: no task should follow.
            owner.0 = Weak::new();
            return;
        };
        // The first pause is long, so that a subscriber is in time for what lapsed before the start.
        let tick = match shared
            .reporter
            .active()
            .zip(shared.greeted())
            .filter(|_| mode != Mode::Startup)
        {
            Some((_, store)) if store.due_index => STORE_EVENT_TICK,
            Some(_) => EVENT_TICK,
            None => TICK,
        };
        let woken = Arc::clone(&shared.sweeper.woken);
        drop(shared);
        mode = Mode::Background;
        let pause = match swept {
            Ok(reclaimed) => {
                if backoff.take().is_some() {
                    tracing::info!("the sweeper works again");
                }
                if reclaimed < BATCH as u64 { tick } else { tick.min(BUSY_TICK) }
            }
            Err(error) => {
                let backoff = backoff.get_or_insert_with(|| {
                    tracing::warn!(%error, "the sweeper failed, and will keep trying");
                    delays.without_max_times().build()
                });
                backoff.next().unwrap_or(MAX_BACKOFF)
            }
        };
        let _ = timeout(pause, woken.notified()).await;
    }
}

/// Gives up on `pass` once nothing else holds the service, which a stalled store would keep alive.
async fn while_wanted<S, F: Future>(shared: &Arc<Shared<S>>, pass: F) -> Option<F::Output> {
    let mut pass = pin!(pass);
    while Arc::strong_count(shared) > 1 {
        if let Ok(output) = timeout(TICK, &mut pass).await {
            return Some(output);
        }
    }
    None
}
