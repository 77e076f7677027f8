//! How often the background tasks send a command that nothing has called for.

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) struct Periods {
    /// The least time between two looks at a bucket, so that one claim takes many entries.
    pub(super) tick: Duration,
    /// Between two looks at a bucket whose server sends no wake-ups.
    pub(super) poll: Duration,
    /// Between two checks of a connection, and two trims of idle logs.
    pub(super) heartbeat: Duration,
    routine: Duration,
}

impl Periods {
    pub(super) fn new(buckets: usize, poll: Duration) -> Self {
        Self {
            tick: Duration::from_millis(if buckets == 1 { 25 } else { 50 }),
            poll,
            heartbeat: poll.max(SECOND),
            routine: poll.max(SECOND) * buckets as u32,
        }
    }

    /// Between two looks at a bucket of which nothing is expected. These find what 0.1.0 has written,
    /// which wakes nobody. All buckets together get one in each heartbeat, at scattered times.
    pub(super) fn routine(&self) -> Duration {
        self.routine.mul_f64(0.75 + fastrand::f64() / 2.0)
    }
}
