//! What the scripts on entries reply.

use bytes::Bytes;
use redis::FromRedisValue;

use super::tracked_keys::TrackedKeys;
use crate::protocol::{Labels, Lifespan, Remaining, Timestamp};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Status {
    No,
    Yes,
    /// Nothing was done, because the value may be an envelope that another program stored.
    MaybeEnvelope,
    TooLarge,
    /// Nothing was done, because a key is the source of a move across slots.
    Moving,
    NotAnInteger,
    Overflow,
}

impl FromRedisValue for Status {
    fn from_redis_value(number: redis::Value) -> Result<Self, redis::ParsingError> {
        let all = [
            Self::No,
            Self::Yes,
            Self::MaybeEnvelope,
            Self::TooLarge,
            Self::Moving,
            Self::NotAnInteger,
            Self::Overflow,
        ];
        Ok(*all.get(usize::from_redis_value(number)?).ok_or("an unknown status")?)
    }
}

pub(crate) struct StoredStream {
    pub(crate) id: String,
    pub(crate) size: u64,
    /// The name of its chunks, while downloads hold them.
    pub(crate) held: Option<String>,
}

impl StoredStream {
    fn new(names: &str, size: u64) -> Self {
        let (id, held) = names.split_once(' ').unwrap_or((names, ""));
        Self { id: id.into(), size, held: (!held.is_empty()).then(|| held.into()) }
    }
}

/// What `reply` in `entry.lua` gives.
pub(crate) struct Reply {
    pub(crate) status: Status,
    pub(crate) tracked: TrackedKeys,
    pub(crate) remaining: Remaining,
    pub(crate) value: Option<Bytes>,
    pub(crate) stream: Option<StoredStream>,
    /// The id of the move across slots that has marked the entry.
    pub(crate) mark: Option<String>,
    pub(crate) labels: Labels,
    /// Which of the script's keys the reply is about, counted from 1.
    pub(crate) number: usize,
}

impl FromRedisValue for Reply {
    fn from_redis_value(reply: redis::Value) -> Result<Self, redis::ParsingError> {
        type Text = Option<String>;
        type Data = Option<Bytes>;
        type Fields = (Status, Bytes, u64, u64, u64, u64, Data, Text, u64, Text, Data, usize);
        let (status, tracked, now, deadline, idle, cap, value, id, size, mark, labels, number) =
            Fields::from_redis_value(reply)?;
        let [now, deadline, cap] = [now, deadline, cap].map(Timestamp::from_millis);
        Ok(Self {
            status,
            tracked: TrackedKeys(tracked),
            // Another program may have moved the deadline past the cap.
            remaining: Remaining::new(Lifespan::new(deadline, idle, cap.max(deadline)), now),
            value,
            stream: id.map(|names| StoredStream::new(&names, size)),
            mark,
            labels: labels.map(Labels::from_bytes).unwrap_or_default(),
            number,
        })
    }
}
