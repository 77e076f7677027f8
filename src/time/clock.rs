use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

#[cfg(target_os = "linux")]
use rustix::time::{ClockId, clock_gettime};

use super::Timestamp;

/// Where a layer gets the time. A closure can stand in for it.
pub trait Clock: Send + Sync + 'static {
    /// The wall-clock time. It may jump either way.
    fn now(&self) -> SystemTime;

    /// Whether this clock moves exactly as tokio's time does, and never jumps.
    ///
    /// An idle service then sleeps until its next deadline. On any other clock, it has to look at the
    /// time several times a second.
    fn follows_tokio(&self) -> bool {
        false
    }
}

impl<F: Fn() -> SystemTime + Send + Sync + 'static> Clock for F {
    fn now(&self) -> SystemTime {
        self()
    }
}

/// The clock of a layer, as its store and its clients get it. The default is the system's.
#[derive(Clone, Default)]
pub struct SharedClock(Option<Arc<dyn Clock>>);

impl SharedClock {
    /// Shares `clock`.
    pub fn new(clock: impl Clock) -> Self {
        Self(Some(Arc::new(clock)))
    }

    /// Whether this is the system's clock.
    pub fn is_system(&self) -> bool {
        self.0.is_none()
    }

    /// The time.
    #[inline]
    pub fn now(&self) -> Timestamp {
        match &self.0 {
            None => SystemTime::now().into(),
            Some(clock) => clock.now().into(),
        }
    }

    /// The time, not rounded to a millisecond.
    pub fn precise_now(&self) -> SystemTime {
        self.0.as_ref().map_or_else(SystemTime::now, |clock| clock.now())
    }

    pub(crate) fn follows_tokio(&self) -> bool {
        self.0.as_ref().is_some_and(|clock| clock.follows_tokio())
    }

    /// The pause between two looks for work, when none has come for the time `idle`.
    ///
    /// Paused time stops at every timer, so a month of ticks would take minutes. On a clock that
    /// follows it, the pause grows with the idle time.
    pub(crate) fn idle_pause(&self, tick: Duration, idle: Duration) -> Duration {
        const DAY: Duration = Duration::from_secs(86_400);
        if self.follows_tokio() { (idle / 4).min(DAY).max(tick) } else { tick }
    }

    /// A time that is on the same side of `deadline` as the exact one, and cheaper to get.
    #[inline]
    pub(crate) fn now_against(&self, deadline: Timestamp) -> Timestamp {
        #[cfg(target_os = "linux")]
        if self.is_system() {
            // The coarse clock lags by a timer tick. This leaves it more than a second.
            let seconds = clock_gettime(ClockId::RealtimeCoarse).tv_sec.unsigned_abs();
            let at_most = Timestamp::from_millis(seconds.saturating_mul(1000)).plus(2000);
            if at_most < deadline {
                return at_most;
            }
        }
        if deadline == Timestamp::NEVER { Timestamp::EPOCH } else { self.now() }
    }
}

impl fmt::Debug for SharedClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_system() { "System" } else { "Custom" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cheap_time_is_on_the_right_side_of_any_deadline() {
        for offset in (0..6000).step_by(50) {
            let before = Timestamp::from(SystemTime::now());
            let deadline = Timestamp::from_millis(before.as_millis() - 3000 + offset);
            let clock = SharedClock::default();
            let (cheap, exact) = (clock.now_against(deadline), clock.now());
            let after = Timestamp::from(SystemTime::now());
            assert!((before..=after).contains(&exact));
            assert!(if cheap < deadline { before < deadline } else { after >= deadline });
        }
    }
}
