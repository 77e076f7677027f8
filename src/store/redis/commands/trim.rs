//! Dropping events from the log of a bucket.

use bytes::Bytes;
use redis::{FromRedisValue, RedisWrite, ToRedisArgs};

use crate::protocol::LogSettings;

/// Which events `trim.lua` drops.
#[derive(Clone, Copy)]
pub(crate) enum Trim {
    /// Those past the retention or the capacity, and those that no group needs, after a while.
    Routine { buckets: usize },
    /// Those that no group needs, down to this many bytes.
    Unneeded(u64),
    /// All those that no group needs.
    AllUnneeded,
    /// The oldest, down to this many bytes.
    Oldest(u64),
}

impl ToRedisArgs for Trim {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        match *self {
            Self::Routine { buckets } => {
                ("routine", LogSettings::LINGER_MILLIS, buckets).write_redis_args(out);
            }
            Self::Unneeded(bytes) => ("unneeded", bytes).write_redis_args(out),
            Self::AllUnneeded => ("unneeded", -1).write_redis_args(out),
            Self::Oldest(bytes) => ("any", bytes).write_redis_args(out),
        }
    }
}

/// What one call of `trim.lua` has done.
#[derive(PartialEq)]
pub(crate) struct Trimmed {
    pub(crate) made_progress: bool,
    /// Whether it stopped only because its budget was used up.
    pub(crate) has_more: bool,
    /// How many events are left in the log.
    pub(crate) events: u64,
    /// How many bytes are left in the log.
    pub(crate) bytes: u64,
    /// What the logs of all buckets may hold together.
    pub(crate) capacity_bytes: u64,
    /// Each group, by the name that it is stored under.
    pub(crate) backlogs: Vec<(Bytes, u64)>,
}

impl FromRedisValue for Trimmed {
    fn from_redis_value(reply: redis::Value) -> Result<Self, redis::ParsingError> {
        let (made_progress, has_more, events, bytes, capacity_bytes, backlogs) =
            FromRedisValue::from_redis_value(reply)?;
        Ok(Self { made_progress, has_more, events, bytes, capacity_bytes, backlogs })
    }
}
