//! Ties the pace of writing to the pace of reclaiming, while reclaiming is behind.

use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use crossbeam_utils::atomic::AtomicCell;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

/// A sweep is behind once it and the one before it have taken this long. That is about how late the
/// entries are that it has yet to reclaim.
const BEHIND_AFTER: Duration = Duration::from_millis(50);
/// While a sweep is behind, this many entries are reclaimed for each write.
const RECLAIMED_PER_WRITE: usize = 3;
/// A write waits no longer, so a sweep that stalls cannot stop the writers.
const MAX_WAIT: Duration = Duration::from_secs(1);

/// The sweeper's few tasks get no more turns than each of any number of writers. So once a sweep is
/// behind, each write waits for a share of the sweep's progress.
pub(crate) struct Throttle {
    /// Whether writes need a permit.
    is_on: AtomicBool,
    /// How many sweeps are behind.
    sweeps_behind: AtomicU64,
    permits: Semaphore,
    waiting: AtomicU64,
    last_sweep: AtomicCell<Duration>,
}

impl Default for Throttle {
    fn default() -> Self {
        Self {
            is_on: AtomicBool::new(false),
            sweeps_behind: AtomicU64::new(0),
            permits: Semaphore::new(0),
            waiting: AtomicU64::new(0),
            last_sweep: AtomicCell::default(),
        }
    }
}

impl Throttle {
    #[inline]
    fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Whether a write must [`wait`](Self::wait). `adds` tells whether it adds to the sweeper's work.
    #[inline]
    pub(crate) fn holds(&self, adds: impl FnOnce() -> bool) -> bool {
        self.is_on() && adds() && self.permits.try_acquire().map(|it| it.forget()).is_err()
    }

    pub(crate) async fn wait(&self) {
        self.waiting.fetch_add(1, Relaxed);
        let _waiting = Waiting(self);
        if self.is_on()
            && let Ok(Ok(permit)) = timeout(MAX_WAIT, self.permits.acquire()).await
        {
            permit.forget();
        }
    }

    /// Hold the result for as long as a sweep lasts, and tell it of the sweep's progress.
    pub(crate) fn begin_sweep(&self) -> Sweeping<'_> {
        Sweeping { throttle: self, began: Instant::now(), reclaimed: 0, is_behind: false }
    }
}

struct Waiting<'a>(&'a Throttle);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}

pub(crate) struct Sweeping<'a> {
    throttle: &'a Throttle,
    began: Instant,
    /// The entries for which no permit has been given yet.
    reclaimed: usize,
    is_behind: bool,
}

impl Sweeping<'_> {
    /// Call it after each batch. A batch that reclaimed nothing shows that waiting would not help.
    pub(crate) fn progress(&mut self, reclaimed: usize) {
        let throttle = self.throttle;
        self.reclaimed += reclaimed;
        if reclaimed == 0 {
            return self.let_writers_go();
        }
        if self.hold_writers_if_late() {
            throttle.permits.add_permits(self.reclaimed / RECLAIMED_PER_WRITE);
            self.reclaimed %= RECLAIMED_PER_WRITE;
        }
    }

    /// Call it on finding a full batch, which a store that is busy with writers takes long to reclaim.
    /// Gives whether the sweep is behind.
    pub(crate) fn hold_writers_if_late(&mut self) -> bool {
        let throttle = self.throttle;
        if !self.is_behind && throttle.last_sweep.load() + self.began.elapsed() > BEHIND_AFTER {
            self.is_behind = true;
            if throttle.sweeps_behind.fetch_add(1, Relaxed) == 0 {
                throttle.permits.forget_permits(usize::MAX);
                throttle.is_on.store(true, Relaxed);
            }
        }
        self.is_behind
    }

    fn let_writers_go(&mut self) {
        let throttle = self.throttle;
        if std::mem::take(&mut self.is_behind) && throttle.sweeps_behind.fetch_sub(1, Relaxed) == 1
        {
            throttle.is_on.store(false, Relaxed);
            // The extra permits are for writers that are just about to wait.
            throttle.permits.add_permits(throttle.waiting.load(Relaxed) as usize + 1024);
        }
    }
}

impl Drop for Sweeping<'_> {
    fn drop(&mut self) {
        self.throttle.last_sweep.store(self.began.elapsed());
        self.let_writers_go();
    }
}
