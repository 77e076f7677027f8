//! When a session ends on a layer whose clock is not the system's.
//!
//! tower-sessions adds the idle time to the system's time. A test's clock soon runs ahead of that,
//! so the session gets the time that its expiry date has left, counted from the layer's time.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use quick_cache::sync::Cache;
use time::OffsetDateTime;

use crate::protocol::{SharedClock, Timestamp};

/// More dates than a test uses.
const REMEMBERED: usize = 8192;

/// The end on the layer's clock of each recent expiry date, or `None` if that is the date itself.
///
/// A fixed date is saved again with each request. Counting its time anew would make it slide.
#[derive(Clone, Debug, Default)]
pub(super) struct Ends(Arc<OnceLock<Cache<OffsetDateTime, Option<u64>>>>);

impl Ends {
    /// When `date` comes on `clock`, in epoch milliseconds. `None` if the date stands as it is.
    pub(super) fn of(&self, date: OffsetDateTime, clock: &SharedClock) -> Option<u64> {
        let known = self.known(clock)?;
        known.get(&date).unwrap_or_else(|| {
            let end = translate(date, clock.precise_now());
            known.insert(date, end);
            end
        })
    }

    /// Takes note of the end that a stored session has.
    pub(super) fn remember(&self, date: OffsetDateTime, end: Option<u64>, clock: &SharedClock) {
        self.known(clock).iter().for_each(|known| known.insert(date, end));
    }

    fn known(&self, clock: &SharedClock) -> Option<&Cache<OffsetDateTime, Option<u64>>> {
        (!clock.is_system()).then(|| self.0.get_or_init(|| Cache::new(REMEMBERED)))
    }
}

fn translate(date: OffsetDateTime, now: SystemTime) -> Option<u64> {
    let nanos_after = |time| date.unix_timestamp_nanos() - epoch_nanos(time);
    // A date that is whole seconds from the layer's time was worked out from that time.
    if nanos_after(now) % 1_000_000_000 == 0 {
        return None;
    }
    let left = u128::try_from(nanos_after(SystemTime::now())).unwrap_or(0).div_ceil(1_000_000);
    Some(Timestamp::from(now).plus(left.try_into().unwrap_or(u64::MAX)).as_millis())
}

fn epoch_nanos(time: SystemTime) -> i128 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO).as_nanos() as i128
}
