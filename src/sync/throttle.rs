//! Ties the pace of writing to the pace of reclaiming, while reclaiming is behind.

use std::{
    mem,
    pin::pin,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use crossbeam_utils::atomic::AtomicCell;
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep_until, timeout_at},
};

use super::ramp::Ramp;

/// A sweep is behind once it and the one before it have taken this long. That is about how late the
/// entries are that it has yet to reclaim.
const BEHIND_AFTER: Duration = Duration::from_millis(50);
/// While a sweep is behind, so many writes go ahead for so many entries that it reclaims.
const SHARE: (usize, usize) = (1, 3);
/// A backlog this old is late whatever the writers do, as after a mass expiry. It only has to shrink.
const OLD_AFTER: Duration = Duration::from_secs(3);
const SHARE_IF_OLD: (usize, usize) = (3, 4);
/// A sweep that has made no progress for this long holds no writer. A limit on each write's wait
/// would let enough writers outrun any sweep.
const STALLED_AFTER: Duration = Duration::from_secs(5);
/// Fewer entries than this tell too little of the sweeper's pace.
const MIN_SAMPLE: usize = 1024;
/// The share of that pace at which the writers start again.
const RAMP_START: f64 = 2.0 / 3.0;
const MAX_WAIT_FOR_TURN: Duration = Duration::from_secs(1);
const MIN_DOUBLING_TIME: Duration = Duration::from_secs(1);
const MAX_DOUBLING_TIME: Duration = Duration::from_secs(10);

/// The sweeper's few tasks get no more turns than each of any number of writers. So once a sweep is
/// behind, each write waits for a share of the sweep's progress.
///
/// Writers who had to wait then speed up along a [`Ramp`]. If they were let go at once, they would
/// run free until their entries come due, and so build the next backlog.
pub(crate) struct Throttle {
    /// Whether `state` has a backlog or a ramp. It changes under that lock.
    is_on: AtomicBool,
    state: Mutex<State>,
    permits: Semaphore,
    waiting: AtomicU64,
    last_sweep: AtomicCell<Duration>,
}

#[derive(Default)]
struct State {
    backlog: Option<Backlog>,
    ramp: Option<Ramp>,
}

/// A time in which any sweep is behind.
struct Backlog {
    began: Instant,
    sweeps: usize,
    reclaimed: usize,
    stalls_at: Instant,
    /// A stall tells nothing of the sweeper's pace.
    has_stalled: bool,
    has_held_a_write: bool,
}

/// What a write has to wait for.
pub(crate) enum Hold {
    Permit,
    Turn(Instant),
}

impl Default for Throttle {
    fn default() -> Self {
        Self {
            is_on: AtomicBool::new(false),
            state: Mutex::default(),
            permits: Semaphore::new(0),
            waiting: AtomicU64::new(0),
            last_sweep: AtomicCell::default(),
        }
    }
}

impl Throttle {
    /// `Some` if a write must [`wait`](Self::wait). `adds` tells whether it adds to the sweeper's work.
    #[inline]
    pub(crate) fn hold(&self, adds: impl FnOnce() -> bool) -> Option<Hold> {
        if self.is_on.load(Relaxed) && adds() { self.hold_while_on() } else { None }
    }

    fn hold_while_on(&self) -> Option<Hold> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        if let Some(backlog) = &mut state.backlog {
            let is_held = now < backlog.stalls_at
                && self.permits.try_acquire().map(|permit| permit.forget()).is_err();
            backlog.has_held_a_write |= is_held;
            return is_held.then_some(Hold::Permit);
        }
        let turn = state.ramp.as_mut().and_then(|ramp| ramp.take_turn(now, MAX_WAIT_FOR_TURN));
        if turn.is_none() {
            state.ramp = None;
            self.is_on.store(false, Relaxed);
        }
        turn.filter(|&turn| turn > now).map(Hold::Turn)
    }

    pub(crate) async fn wait(&self, hold: Hold) {
        if let Hold::Turn(turn) = hold {
            return sleep_until(turn).await;
        }
        self.waiting.fetch_add(1, Relaxed);
        let _waiting = Waiting(self);
        let mut permit = pin!(self.permits.acquire());
        while let Some(stalls_at) = self.stalls_at().filter(|&at| Instant::now() < at) {
            if let Ok(permit) = timeout_at(stalls_at, &mut permit).await {
                return permit.into_iter().for_each(SemaphorePermit::forget);
            }
        }
    }

    fn stalls_at(&self) -> Option<Instant> {
        Some(self.state.lock().backlog.as_ref()?.stalls_at)
    }

    /// Hold the result for as long as a sweep lasts, and tell it of the sweep's progress.
    pub(crate) fn begin_sweep(&self) -> Sweeping<'_> {
        Sweeping { throttle: self, began: Instant::now(), reclaimed: 0, is_behind: false }
    }

    fn note_sweep_behind(&self) {
        let mut state = self.state.lock();
        let backlog = state.backlog.get_or_insert_with(|| {
            self.permits.forget_permits(usize::MAX);
            let (began, stalls_at) = (Instant::now(), Instant::now() + STALLED_AFTER);
            Backlog {
                began,
                sweeps: 0,
                reclaimed: 0,
                stalls_at,
                has_stalled: false,
                has_held_a_write: false,
            }
        });
        backlog.sweeps += 1;
        self.is_on.store(true, Relaxed);
    }

    /// Gives the writers' share of that progress.
    fn note_progress(&self, reclaimed: usize) -> (usize, usize) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let Some(backlog) = &mut state.backlog else { return SHARE };
        backlog.reclaimed += reclaimed;
        backlog.has_stalled |= now >= backlog.stalls_at;
        backlog.stalls_at = now + STALLED_AFTER;
        if now - backlog.began < OLD_AFTER { SHARE } else { SHARE_IF_OLD }
    }

    fn note_sweep_caught_up(&self) {
        let mut state = self.state.lock();
        let ended = state.backlog.take_if(|backlog| {
            backlog.sweeps -= 1;
            backlog.sweeps == 0
        });
        if let Some(backlog) = ended {
            state.ramp = backlog.into_ramp().or(state.ramp.take());
            self.is_on.store(state.ramp.is_some(), Relaxed);
            self.permits.add_permits(self.waiting.load(Relaxed) as usize);
        }
    }
}

impl Backlog {
    /// The longer it has lasted, the later the writers' entries came due, so the slower its ramp rises.
    fn into_ramp(self) -> Option<Ramp> {
        let length = self.began.elapsed().max(Duration::from_millis(1));
        let pace = self.reclaimed as f64 / length.as_secs_f64();
        let has_stalled = self.has_stalled || Instant::now() >= self.stalls_at;
        (self.has_held_a_write && self.reclaimed >= MIN_SAMPLE && !has_stalled).then(|| {
            Ramp::new(pace * RAMP_START, length.clamp(MIN_DOUBLING_TIME, MAX_DOUBLING_TIME))
        })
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
        self.reclaimed += reclaimed;
        if reclaimed == 0 {
            return self.let_writers_go();
        }
        if self.hold_writers_if_late() {
            let (writes, entries) = self.throttle.note_progress(reclaimed);
            self.throttle.permits.add_permits(self.reclaimed / entries * writes);
            self.reclaimed %= entries;
        }
    }

    /// Call it on finding a full batch, which a store that is busy with writers takes long to reclaim.
    /// Gives whether the sweep is behind.
    pub(crate) fn hold_writers_if_late(&mut self) -> bool {
        if !self.is_behind && self.throttle.last_sweep.load() + self.began.elapsed() > BEHIND_AFTER
        {
            self.is_behind = true;
            self.throttle.note_sweep_behind();
        }
        self.is_behind
    }

    fn let_writers_go(&mut self) {
        if mem::take(&mut self.is_behind) {
            self.throttle.note_sweep_caught_up();
        }
    }
}

impl Drop for Sweeping<'_> {
    fn drop(&mut self) {
        self.throttle.last_sweep.store(self.began.elapsed());
        self.let_writers_go();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::time::advance;

    use super::*;

    /// A sweep that is behind for half a second, and reclaims 3,000 entries a second.
    async fn catch_up(throttle: &Throttle, writes: usize) {
        let mut sweeping = throttle.begin_sweep();
        advance(2 * BEHIND_AFTER).await;
        assert!(sweeping.hold_writers_if_late());
        advance(Duration::from_millis(500)).await;
        sweeping.progress(1500);
        let admitted = (0..writes).filter(|_| throttle.hold(|| true).is_none()).count();
        assert_eq!(admitted, writes.min(500));
    }

    async fn writes_in_a_second(throttle: &Throttle) -> usize {
        let end = Instant::now() + Duration::from_secs(1);
        let mut writes = 0;
        while Instant::now() < end && writes < 100_000 {
            if let Some(hold) = throttle.hold(|| true) {
                throttle.wait(hold).await;
            }
            writes += 1;
        }
        writes
    }

    #[tokio::test(start_paused = true)]
    async fn writers_who_were_held_double_their_pace_each_second_and_are_then_free() {
        let throttle = Throttle::default();
        catch_up(&throttle, 501).await;
        for least in [2800, 5600, 11_200, 22_400] {
            assert!((least..least * 11 / 10).contains(&writes_in_a_second(&throttle).await));
        }
        assert_eq!(writes_in_a_second(&throttle).await, 100_000);
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_waits_for_as_long_as_the_sweep_makes_progress_and_no_longer() {
        let throttle = Throttle::default();
        let mut sweeping = throttle.begin_sweep();
        advance(2 * BEHIND_AFTER).await;
        sweeping.hold_writers_if_late();
        let wait = || Box::pin(throttle.wait(throttle.hold(|| true).unwrap()));
        let mut writes = Vec::from_iter((0..20).map(|_| wait()));
        // Their share grows once the backlog is old.
        for waiting in [20, 19, 16, 13] {
            advance(STALLED_AFTER / 2).await;
            writes.retain_mut(|write| write.now_or_never().is_none());
            assert_eq!(writes.len(), waiting);
            sweeping.progress(4);
        }
        advance(STALLED_AFTER).await;
        assert!(writes.into_iter().all(|write| write.now_or_never().is_some()));
        assert!(throttle.hold(|| true).is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_stall_slows_no_writer_afterwards() {
        for progress_afterwards in [0, 256] {
            let throttle = Throttle::default();
            let mut sweeping = throttle.begin_sweep();
            advance(2 * BEHIND_AFTER).await;
            sweeping.progress(2 * MIN_SAMPLE);
            while throttle.hold(|| true).is_none() {}
            advance(100 * STALLED_AFTER).await;
            sweeping.progress(progress_afterwards);
            drop(sweeping);
            assert_eq!(writes_in_a_second(&throttle).await, 100_000);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn writers_who_were_never_held_are_free_at_once() {
        let throttle = Throttle::default();
        catch_up(&throttle, 500).await;
        assert_eq!(writes_in_a_second(&throttle).await, 100_000);
    }
}
