use std::time::{SystemTime, UNIX_EPOCH};

use tokio::{runtime::Handle, time::Instant};

use crate::{Clock, protocol::Timestamp};

/// A clock that follows tokio's time, for tests that pause it. Its clones share one time.
///
/// Entries then expire as the test sleeps, together with its time-outs and intervals. An idle service
/// wakes only for its deadlines, so sleeping through a month takes a moment.
///
/// Redis and Postgres keep their own time, and ignore this clock.
///
/// ```
/// use std::time::Duration;
/// use tower::Layer;
/// use tower_ttl::{Kv, TtlLayer, store::Memory, testing::TokioClock};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), tower_ttl::Error> {
/// // In a `#[tokio::test(start_paused = true)]`:
/// let month = Duration::from_secs(30 * 86_400);
/// let kv = Kv::new(TtlLayer::new(month).clock(TokioClock::new()).layer(Memory::new()));
/// kv.set("token", "secret").await?;
/// tokio::time::sleep(month).await;
/// assert_eq!(kv.get("token").await?, None);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct TokioClock {
    start: SystemTime,
    started: Instant,
    /// Outside its runtime, tokio gives the real time and not the paused one.
    runtime: Option<Handle>,
}

impl TokioClock {
    /// A clock that starts at the system's time, and follows the current runtime.
    pub fn new() -> Self {
        // Deadlines and tokio's timers both count whole milliseconds.
        let start = Timestamp::from(SystemTime::now()).to_system_time().unwrap_or(UNIX_EPOCH);
        Self { start, started: Instant::now(), runtime: Handle::try_current().ok() }
    }

    /// The time that it shows.
    pub fn now(&self) -> SystemTime {
        let _inside = self.runtime.as_ref().map(Handle::enter);
        self.start + self.started.elapsed()
    }
}

impl Default for TokioClock {
    fn default() -> Self {
        Self::new()
    }
}

impl Clock for TokioClock {
    fn now(&self) -> SystemTime {
        self.now()
    }

    fn follows_tokio(&self) -> bool {
        true
    }
}
