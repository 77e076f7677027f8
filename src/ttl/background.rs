//! The task that sweeps, and trims the event log. It ends on `close`, or with the last clone of its service.

use std::{
    future::pending,
    pin::pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::{
    FutureExt,
    future::{maybe_done, select},
};
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::Notify,
    task::AbortHandle,
    time::{Instant, sleep, timeout},
};

use super::{
    startup::{HANDSHAKE_PATIENCE, Parts, Startup},
    sweeper::{BATCH, MAX_BACKOFF, Mode, TICK},
};
use crate::{
    events::Trimmer,
    protocol::{Error, Kind},
    sync::{Priority, catch_panic},
};

/// The pause after a sweep that found much to do. What expires during a pause takes up room.
const BUSY_TICK: Duration = Duration::from_millis(20);
/// With events on, the pause is their lag. A store's own index costs more to ask than the records.
const PLAIN_EVENT_TICK: Duration = Duration::from_millis(5);
const INDEXED_EVENT_TICK: Duration = Duration::from_millis(25);
const TRIM_EVERY: Duration = Duration::from_secs(1);

/// Owns the task.
#[derive(Default)]
pub(super) struct BackgroundTask {
    state: Arc<TaskState>,
    pub(super) priority: Arc<Priority>,
    closed: AtomicBool,
    task: Mutex<Option<AbortHandle>>,
}

#[derive(Default)]
struct TaskState {
    /// While this is cleared, a request calls [`BackgroundTask::start`]. It stays set if the store
    /// needs no task, and is cleared if the task's runtime shuts down.
    running: AtomicBool,
    /// Set if the task has cleared `running` itself, to be told of the next request.
    awaits_request: AtomicBool,
    requested: Notify,
}

impl TaskState {
    /// Costs the requests nothing, since each one reads `running` anyway.
    fn ask_for_next_request(&self) {
        self.awaits_request.store(true, Ordering::SeqCst);
        self.running.store(false, Ordering::SeqCst);
    }
}

impl BackgroundTask {
    #[inline]
    pub(super) fn is_running(&self) -> bool {
        self.state.running.load(Ordering::Relaxed)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    /// Does nothing outside a runtime: the next request tries again.
    #[cold]
    pub(super) fn start(&self, startup: &Arc<Startup>) {
        let Ok(runtime) = Handle::try_current() else { return };
        let mut task = self.task.lock();
        if self.is_closed() || self.state.running.swap(true, Ordering::SeqCst) {
            return;
        }
        if self.state.awaits_request.swap(false, Ordering::SeqCst) {
            return self.state.requested.notify_one();
        }
        let (startup, running) = (Arc::downgrade(startup), Running(Some(self.state.clone())));
        let work = Arc::clone(&self.priority).run(run(startup, running));
        *task = Some(runtime.spawn(work).abort_handle());
    }

    pub(super) fn close(&self) {
        let mut task = self.task.lock();
        self.closed.store(true, Ordering::Relaxed);
        self.state.running.store(false, Ordering::Relaxed);
        if let Some(task) = task.take() {
            task.abort();
        }
    }
}

/// Tells the service when its task is cut off, so that the next request starts another.
struct Running(Option<Arc<TaskState>>);

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(state) = &self.0 {
            state.awaits_request.store(false, Ordering::SeqCst);
            state.running.store(false, Ordering::SeqCst);
        }
    }
}

/// It holds the service's parts only while it works, so that dropping the service frees the store at once.
async fn run(startup: Weak<Startup>, mut running: Running) {
    let delays = ExponentialBuilder::new().with_min_delay(TICK).with_max_delay(MAX_BACKOFF);
    let (mut backoff, mut last_request) = (None, Instant::now());
    let mut upkeep =
        Upkeep { mode: Mode::Startup, trimmer: Trimmer::default(), trimmed: Instant::now() };
    while let Some(startup) = startup.upgrade() {
        let parts = timeout(HANDSHAKE_PATIENCE, startup.finish()).await;
        let parts = parts.unwrap_or(Err(Error::Timeout)).cloned();
        drop(startup);
        let wake = parts.as_ref().ok().map(|parts| Arc::clone(&parts.wake_background));
        // On a clock that follows tokio's time, the task sleeps until a deadline or a request.
        let sleeper = parts.as_ref().ok().filter(|parts| parts.engine.layer.clock.follows_tokio());
        let sleeper = sleeper.cloned().zip(running.0.clone());
        let worked = match parts {
            // A native store reclaims its own entries, so no task should follow this one.
            Ok(parts) if parts.engine.capabilities.enforces_expiry() => {
                running.0 = None;
                return;
            }
            Ok(parts) => catch_panic(upkeep.work(&parts)).await,
            Err(error) => Err(error),
        };
        upkeep.mode = Mode::Background;
        let pause = match worked {
            Ok(pause) => {
                if backoff.take().is_some() {
                    tracing::info!("the sweeper works again");
                }
                pause
            }
            Err(error) => {
                let backoff = backoff.get_or_insert_with(|| {
                    tracing::warn!(%error, "the sweeper failed, and will keep trying");
                    delays.without_max_times().build()
                });
                backoff.next().unwrap_or(MAX_BACKOFF)
            }
        };
        if let Some((parts, state)) = sleeper {
            state.ask_for_next_request();
            let limit = parts.engine.layer.clock.idle_pause(pause, last_request.elapsed());
            let until_due = catch_panic(parts.sweeper.time_until_due(limit)).await.unwrap_or(limit);
            drop(parts);
            sleep(pause).await;
            if timeout(until_due.saturating_sub(pause), state.requested.notified()).await.is_ok() {
                last_request = Instant::now();
            }
            continue;
        }
        match wake {
            Some(wake) => drop(timeout(pause, wake.notified()).await),
            None => sleep(pause).await,
        }
    }
}

struct Upkeep {
    mode: Mode,
    trimmer: Trimmer,
    trimmed: Instant,
}

impl Upkeep {
    /// Does one round, and gives the pause before the next.
    async fn work(&mut self, parts: &Parts) -> Result<Duration, Error> {
        let Self { mode, trimmer, trimmed } = self;
        let log = &parts.engine.log;
        // The log in a store is asked even while events are off, since another service may turn them on.
        let has_log = log.is_on() || parts.engine.capabilities.kind != Kind::Plain;
        let mut trim = pin!(maybe_done(async {
            if has_log && trimmed.elapsed() >= TRIM_EVERY {
                *trimmed = Instant::now();
                trimmer.trim(log).await?;
            }
            Ok(())
        }));
        // A trim of a long log takes many calls, so sweeps go on beside it.
        loop {
            let (trimming, sweep) = (trim.as_mut().then(|()| pending()), sweep(parts, *mode));
            let pause = select(pin!(trimming), pin!(sweep)).await.factor_first().0;
            *mode = Mode::Background;
            if timeout(*pause.as_ref().unwrap_or(&MAX_BACKOFF), trim.as_mut()).await.is_ok() {
                return trim.take_output().unwrap_or(Ok(())).and(pause);
            }
        }
    }
}

/// Gives the pause before the next sweep.
async fn sweep(parts: &Parts, mode: Mode) -> Result<Duration, Error> {
    let reclaimed = parts.sweeper.sweep(mode).await?;
    // The first pause is long, so that a subscriber is in time for what expired before the start.
    let pause = match parts.engine.log.is_on() && mode != Mode::Startup {
        true if parts.engine.capabilities.kind == Kind::Plain => PLAIN_EVENT_TICK,
        true => INDEXED_EVENT_TICK,
        false => TICK,
    };
    Ok(if reclaimed < BATCH as u64 { pause } else { pause.min(BUSY_TICK) })
}
