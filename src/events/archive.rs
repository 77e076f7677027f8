use std::future::ready;

use futures_core::future::BoxFuture;
use futures_util::FutureExt;

use crate::protocol::{Error, Events, Key, Lapse, Timestamp};

/// An event in a log. Events are numbered from zero, without gaps.
#[derive(Clone)]
pub(crate) struct Logged {
    pub(crate) number: u64,
    pub(crate) at: Timestamp,
    pub(crate) lapse: Lapse,
}

impl Logged {
    /// The bytes of its key and its value.
    pub(crate) fn size(&self) -> usize {
        self.lapse.key.len() + self.lapse.value.as_ref().map_or(0, |value| value.len())
    }
}

/// Which events may go. They always go from the front.
#[derive(Clone)]
pub(crate) struct Trim {
    pub(super) now: Timestamp,
    pub(super) settings: Events,
    pub(super) head: u64,
    /// The first event that someone still needs.
    pub(super) needed: u64,
    /// The first event that each group still needs.
    #[cfg_attr(not(feature = "disk"), expect(dead_code))]
    pub(crate) floors: Vec<(Key, u64)>,
}

impl Trim {
    /// An event that nobody needs is kept for `linger` milliseconds, for a group that is about to.
    pub(crate) fn drops(&self, number: u64, at: Timestamp, linger: u64) -> bool {
        let older_than = |millis| at.plus(millis) < self.now;
        self.head.saturating_sub(number) > self.settings.capacity
            || older_than(self.settings.retention)
            || (number < self.needed && older_than(linger))
    }
}

type Done<'a> = BoxFuture<'a, Result<(), Error>>;

/// Where a log's events are kept, and whatever else must survive a restart.
pub(crate) trait Archive: Send + Sync {
    /// Up to `limit` of the events from `from` on that are still there, with no gap among them.
    fn read(&self, from: u64, limit: usize) -> BoxFuture<'_, Result<Vec<Logged>, Error>>;

    /// The number of the oldest event that is still there, or of the next one.
    fn first(&self) -> BoxFuture<'_, Result<u64, Error>>;

    fn trim(&self, trim: Trim) -> Done<'_>;

    fn save_settings(&self, _settings: Events) -> Done<'_> {
        ready(Ok(())).boxed()
    }

    /// Notes that `group` is done with the events before `floor`, and with the event `acked`.
    fn save_group(&self, _group: Key, _floor: u64, _acked: Option<u64>) -> Done<'_> {
        ready(Ok(())).boxed()
    }
}
