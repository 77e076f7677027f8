use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;

use crate::{Clock, testing::ManualClock};

/// The clock of one case of the [`Suite`](super::Suite).
#[derive(Clone, Debug)]
pub struct Time {
    manual: Option<ManualClock>,
    slept: Arc<Mutex<Duration>>,
}

impl Time {
    /// Starts in 2096, so that a store which looks at the system's clock is found out.
    pub(super) fn manual() -> Self {
        let clock = ManualClock::new(UNIX_EPOCH + Duration::from_secs(4_000_000_000));
        Self { manual: Some(clock), ..Self::real() }
    }

    pub(super) fn real() -> Self {
        Self { manual: None, slept: Arc::default() }
    }

    pub(super) fn as_manual(&self) -> Option<&ManualClock> {
        self.manual.as_ref()
    }

    pub(super) async fn pass(&self, duration: Duration) {
        match &self.manual {
            Some(clock) => clock.advance(duration),
            None => {
                // Redis serves a key through the millisecond of its deadline.
                tokio::time::sleep(duration + Duration::from_millis(1)).await;
                *self.slept.lock() += duration;
            }
        }
    }

    /// How long the case has slept for time to pass.
    pub(super) fn slept(&self) -> Duration {
        *self.slept.lock()
    }
}

impl Clock for Time {
    fn now(&self) -> SystemTime {
        self.manual.as_ref().map_or_else(SystemTime::now, ManualClock::now)
    }
}
