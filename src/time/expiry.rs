use std::time::{Duration, SystemTime};

/// When a value ends.
///
/// The resolution is a millisecond, and a shorter positive duration rounds up. Zero or a time in
/// the past means "expired at once", never "forever". A deadline beyond the year 9999 means
/// [`Never`](Self::Never).
///
/// Untyped input converts with `TryFrom<f64>` and `TryFrom<&serde_json::Value>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// The value stays until it is replaced or deleted.
    Never,
    /// The value takes over the expiry of the live value that it replaces, or the layer's default
    /// if there is none.
    Keep,
    /// The value ends this long after the write.
    After(Duration),
    /// The value ends at this time.
    At(SystemTime),
    /// The value ends once it has not been read for a while.
    Idle {
        /// How long the value lives after the write, and after each read of it.
        idle: Duration,
        /// How long after the write it ends, however often it is read.
        max: Option<Duration>,
    },
}

impl Expiry {
    /// Reads [`Remaining::signed_secs`](super::Remaining::signed_secs): -1 is never, and zero or any
    /// other negative number is expired at once.
    pub fn from_signed_secs(seconds: i64) -> Self {
        Self::from_signed(seconds, Duration::from_secs)
    }

    /// As [`from_signed_secs`](Self::from_signed_secs), in milliseconds.
    pub fn from_signed_millis(millis: i64) -> Self {
        Self::from_signed(millis, Duration::from_millis)
    }

    fn from_signed(count: i64, unit: fn(u64) -> Duration) -> Self {
        if count == -1 { Self::Never } else { Self::After(unit(count.try_into().unwrap_or(0))) }
    }
}

impl From<Duration> for Expiry {
    fn from(ttl: Duration) -> Self {
        Self::After(ttl)
    }
}

impl From<SystemTime> for Expiry {
    fn from(deadline: SystemTime) -> Self {
        Self::At(deadline)
    }
}
