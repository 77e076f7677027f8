//! A limit on the rate of writes that rises until it ends.

use std::time::Duration;

use tokio::time::Instant;

/// The ramp ends once its rate has doubled this often.
const DOUBLINGS: f64 = 4.0;
/// Timers are coarse, so a writer may make up for this much time that it has lost.
const SLACK: Duration = Duration::from_millis(5);

pub(super) struct Ramp {
    began: Instant,
    /// Writes a second at the start.
    rate: f64,
    doubling_time: Duration,
    next_turn: Instant,
}

impl Ramp {
    pub(super) fn new(rate: f64, doubling_time: Duration) -> Self {
        let began = Instant::now();
        Self { began, rate, doubling_time, next_turn: began }
    }

    /// When one more write may go ahead, at most `max_wait` after `now`. `None` once the ramp has ended.
    pub(super) fn take_turn(&mut self, now: Instant, max_wait: Duration) -> Option<Instant> {
        let doublings = (now - self.began).div_duration_f64(self.doubling_time);
        if doublings >= DOUBLINGS {
            return None;
        }
        let turn = self.next_turn.clamp(now.checked_sub(SLACK).unwrap_or(now), now + max_wait);
        self.next_turn = turn + Duration::from_secs(1).div_f64(self.rate * doublings.exp2());
        Some(turn)
    }
}
