use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::{Clock, testing::ManualClock};

/// The clock of one case of the [`Suite`](super::Suite).
#[derive(Clone, Debug)]
pub struct Time(Option<ManualClock>);

impl Time {
    /// Starts in 2096, so that a store which looks at the system's clock is found out.
    pub(super) fn manual() -> Self {
        Self(Some(ManualClock::new(UNIX_EPOCH + Duration::from_secs(4_000_000_000))))
    }

    pub(super) fn real() -> Self {
        Self(None)
    }

    pub(super) fn as_manual(&self) -> Option<&ManualClock> {
        self.0.as_ref()
    }

    pub(super) async fn pass(&self, duration: Duration) {
        match &self.0 {
            Some(clock) => clock.advance(duration),
            // Redis serves a key through the millisecond of its deadline.
            None => tokio::time::sleep(duration + Duration::from_millis(1)).await,
        }
    }
}

impl Clock for Time {
    fn now(&self) -> SystemTime {
        self.0.as_ref().map_or_else(SystemTime::now, ManualClock::now)
    }
}
