use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A point in time, in whole milliseconds since the Unix epoch.
///
/// Times before the epoch count as the epoch, and times beyond the year 9999 as
/// [`NEVER`](Self::NEVER). So no arithmetic on it can overflow, and it fits in 48 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(u64);

impl Timestamp {
    /// The earliest time. As a deadline it has always passed.
    pub const EPOCH: Self = Self(0);
    /// The first millisecond of the year 10000. As a deadline it never passes.
    pub const NEVER: Self = Self(253_402_300_800_000);

    /// The time `millis` after the epoch.
    #[inline]
    pub fn from_millis(millis: u64) -> Self {
        Self(millis.min(Self::NEVER.0))
    }

    /// Milliseconds since the epoch.
    #[inline]
    pub fn as_millis(self) -> u64 {
        self.0
    }

    /// The same time, or `None` for [`NEVER`](Self::NEVER).
    pub fn to_system_time(self) -> Option<SystemTime> {
        (self != Self::NEVER).then(|| UNIX_EPOCH + Duration::from_millis(self.0))
    }

    /// The time `millis` later, or [`NEVER`](Self::NEVER).
    #[inline]
    #[must_use]
    pub fn plus(self, millis: u64) -> Self {
        Self::from_millis(self.0.saturating_add(millis))
    }

    /// The time `millis` earlier, or [`EPOCH`](Self::EPOCH).
    #[must_use]
    pub fn minus(self, millis: u64) -> Self {
        Self(self.0.saturating_sub(millis))
    }

    /// The milliseconds from `earlier` to this time, or zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// Rounds up, as a clock that counts whole milliseconds first reaches the next one.
    pub(crate) fn from_fractional_millis(millis: f64) -> Self {
        Self::from_millis(millis.ceil() as u64)
    }
}

impl From<SystemTime> for Timestamp {
    #[inline]
    fn from(time: SystemTime) -> Self {
        let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self::from_millis(since.as_secs().saturating_mul(1000)).plus(since.subsec_millis().into())
    }
}

/// Rounds up, so that a positive duration never becomes zero.
#[inline]
pub(crate) fn millis(duration: Duration) -> u64 {
    let whole = duration.as_secs().saturating_mul(1000);
    whole.saturating_add(duration.subsec_nanos().div_ceil(1_000_000).into())
}
