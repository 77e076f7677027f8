//! What the scripts on entries reply.

use bytes::Bytes;
use redis::FromRedisValue;

use crate::protocol::{Key, Lifespan, Remaining, Timestamp};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Status {
    No,
    Yes,
    /// Nothing was done, because the value may be an envelope that another program stored.
    MaybeEnvelope,
    TooLarge,
    /// Nothing was done, because a key is the source of a move across slots.
    Moving,
}

impl FromRedisValue for Status {
    fn from_redis_value(number: redis::Value) -> Result<Self, redis::ParsingError> {
        let all = [Self::No, Self::Yes, Self::MaybeEnvelope, Self::TooLarge, Self::Moving];
        Ok(*all.get(usize::from_redis_value(number)?).ok_or("an unknown status")?)
    }
}

/// What `reply` in `entry.lua` gives.
pub(crate) struct Reply {
    pub(crate) status: Status,
    pub(crate) events_on: bool,
    pub(crate) remaining: Remaining,
    pub(crate) value: Option<Bytes>,
    /// The id and the size of a stream.
    pub(crate) stream: Option<(String, u64)>,
    /// The key that a move across slots has marked, and that move's id.
    pub(crate) mark: Option<(Key, String)>,
}

impl FromRedisValue for Reply {
    fn from_redis_value(reply: redis::Value) -> Result<Self, redis::ParsingError> {
        type Mark = Option<(Bytes, String)>;
        type Fields = (Status, bool, u64, u64, u64, u64, Option<Bytes>, Option<String>, u64, Mark);
        let (status, events_on, now, deadline, idle, cap, value, id, size, mark) =
            Fields::from_redis_value(reply)?;
        let [now, deadline, cap] = [now, deadline, cap].map(Timestamp::from_millis);
        Ok(Self {
            status,
            events_on,
            // Another program may have moved the deadline past the cap.
            remaining: Remaining::new(Lifespan::new(deadline, idle, cap.max(deadline)), now),
            value,
            stream: id.map(|id| (id, size)),
            mark: mark.map(|(key, id)| (key.into(), id)),
        })
    }
}
