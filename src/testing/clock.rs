use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use parking_lot::RwLock;

use crate::{Clock, protocol::Timestamp};

/// A clock that moves only when it is told to. Its clones share one time.
///
/// Redis and Postgres keep their own time, and ignore this clock.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use tower::Layer;
/// use tower_ttl::{Kv, TtlLayer, store::Memory, testing::ManualClock};
///
/// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
/// let clock = ManualClock::new(SystemTime::now());
/// let layer = TtlLayer::new(Duration::from_secs(60)).clock(clock.clone());
/// let kv = Kv::new(layer.layer(Memory::new()));
/// kv.set("token", "secret").await?;
/// clock.advance(Duration::from_secs(60));
/// assert_eq!(kv.get("token").await?, None);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<RwLock<SystemTime>>);

impl ManualClock {
    /// A clock that stands at `start`.
    pub fn new(start: SystemTime) -> Self {
        Self(Arc::new(RwLock::new(start)))
    }

    /// The time that it shows.
    pub fn now(&self) -> SystemTime {
        *self.0.read()
    }

    /// Moves it forward.
    pub fn advance(&self, by: Duration) {
        let end_of_time = UNIX_EPOCH + Duration::from_millis(Timestamp::NEVER.as_millis());
        let mut now = self.0.write();
        *now = now.checked_add(by).unwrap_or(end_of_time);
    }

    /// Sets it, forward or back.
    pub fn set(&self, to: SystemTime) {
        *self.0.write() = to;
    }
}

impl Clock for ManualClock {
    fn now(&self) -> SystemTime {
        self.now()
    }
}
