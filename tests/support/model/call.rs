//! The calls of a history, and how they are made on a `Kv`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use serde_json::json;
use tower_ttl::{Error, Expiry, Kv};

pub(super) type Name = &'static str;

pub(super) const KEYS: [Name; 4] = ["a", "ab", "b", ""];

#[derive(Clone, Debug)]
pub(super) enum Call {
    Set(Name, Bytes, Ttl, Condition),
    SetStream(Name, Bytes, Ttl),
    /// An upload whose body fails after its first chunk.
    BrokenUpload(Name),
    Get(Name),
    Require(Name),
    Stream(Name),
    Take(Name),
    Has(Name),
    Ttl(Name),
    Delete(Name, Option<Bytes>),
    Expire(Name, Expiry, Option<Bytes>),
    Copy(Name, Name),
    Rename(Name, Name),
    Keys(Name),
    Clear,
    Sweep,
}

/// How a write names its expiry.
#[derive(Clone, Copy, Debug)]
pub(super) enum Ttl {
    Default,
    Typed(Expiry),
    UntypedSeconds(i64),
    Invalid,
}

#[derive(Clone, Debug)]
pub(super) enum Condition {
    Always,
    Absent,
    Present,
    Equals(Bytes),
}

/// What a caller sees, with the errors that the call itself is to blame for.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Answer {
    Done,
    Flag(bool),
    Value(Bytes),
    Missing,
    /// The deadline and the time left, in milliseconds.
    Expires(Option<u64>, Option<u64>),
    Keys(Vec<String>),
    KeyNotFound(String),
    InvalidTtl,
    BrokenBody,
}

pub(super) fn epoch_millis(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).expect("after 1970").as_millis() as u64
}

pub(super) fn time_at(millis: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(millis)
}

/// `Set` and `SetStream` have the same options, but no trait in common.
macro_rules! with_ttl {
    ($write:expr, $ttl:expr) => {
        match $ttl {
            Ttl::Default => $write,
            Ttl::Typed(expiry) => $write.ttl(expiry),
            Ttl::UntypedSeconds(seconds) => $write.vars(json!({ "ttl": seconds })),
            Ttl::Invalid => $write.vars(json!({ "ttl": "60" })),
        }
    };
}

impl Call {
    /// An error here is a failure of the store.
    pub(super) async fn make(&self, kv: &Kv) -> Result<Answer, Error> {
        match self.clone().send(kv).await {
            Err(Error::KeyNotFound { key }) => Ok(Answer::KeyNotFound(key.to_string())),
            Err(Error::InvalidTtl { .. }) => Ok(Answer::InvalidTtl),
            Err(Error::Body(_)) => Ok(Answer::BrokenBody),
            other => other,
        }
    }

    async fn send(self, kv: &Kv) -> Result<Answer, Error> {
        let found = |value: Option<Bytes>| value.map_or(Answer::Missing, Answer::Value);
        let done = |()| Answer::Done;
        match self {
            Self::Set(key, value, ttl, condition) => {
                let set = with_ttl!(kv.set(key, value), ttl);
                match condition {
                    Condition::Always => set.await.map(|()| true),
                    Condition::Absent => set.if_absent().await,
                    Condition::Present => set.if_present().await,
                    Condition::Equals(old) => set.if_equals(old).await,
                }
                .map(Answer::Flag)
            }
            Self::SetStream(key, value, ttl) => {
                let chunks = value.chunks(5).map(|chunk| Ok::<_, Error>(value.slice_ref(chunk)));
                let body = stream::iter(chunks.collect::<Vec<_>>());
                with_ttl!(kv.set_stream(key, body), ttl).await.map(|()| Answer::Flag(true))
            }
            Self::BrokenUpload(key) => {
                let body = stream::iter([Ok(Bytes::from("half")), Err("cut off")]);
                kv.set_stream(key, body).await.map(done)
            }
            Self::Get(key) => kv.get(key).await.map(found),
            Self::Require(key) => kv.require(key).await.map(Answer::Value),
            Self::Stream(key) => match kv.stream(key).await? {
                Some(body) => body.into_bytes().await.map(Answer::Value),
                None => Ok(Answer::Missing),
            },
            Self::Take(key) => kv.take(key).await.map(found),
            Self::Has(key) => kv.has(key).await.map(Answer::Flag),
            Self::Ttl(key) => Ok(kv.ttl(key).await?.map_or(Answer::Missing, |remaining| {
                let left = remaining.left().map(|left| left.as_millis() as u64);
                Answer::Expires(remaining.expires_at().map(epoch_millis), left)
            })),
            Self::Delete(key, None) => kv.delete(key).await.map(Answer::Flag),
            Self::Delete(key, Some(old)) => kv.delete(key).if_equals(old).await.map(Answer::Flag),
            Self::Expire(key, expiry, None) => kv.expire(key, expiry).await.map(Answer::Flag),
            Self::Expire(key, expiry, Some(old)) => {
                kv.expire(key, expiry).if_equals(old).await.map(Answer::Flag)
            }
            Self::Copy(from, to) => kv.copy(from, to).await.map(done),
            Self::Rename(from, to) => kv.rename(from, to).await.map(done),
            Self::Keys(prefix) => {
                let keys = kv.keys(prefix).await?.map_ok(|key| key.to_string());
                keys.try_collect().await.map(Answer::Keys)
            }
            Self::Clear => kv.clear().await.map(done),
            Self::Sweep => kv.sweep().await.map(|_| Answer::Done),
        }
    }

    /// The key that it looks at, and the one that it writes to if that is another.
    pub(super) fn keys(&self) -> Option<(Name, Option<Name>)> {
        match *self {
            Self::Set(key, ..)
            | Self::SetStream(key, ..)
            | Self::BrokenUpload(key)
            | Self::Get(key)
            | Self::Require(key)
            | Self::Stream(key)
            | Self::Take(key)
            | Self::Has(key)
            | Self::Ttl(key)
            | Self::Delete(key, _)
            | Self::Expire(key, ..) => Some((key, None)),
            Self::Copy(from, to) | Self::Rename(from, to) => {
                Some((from, (from != to).then_some(to)))
            }
            Self::Keys(_) | Self::Clear | Self::Sweep => None,
        }
    }

    pub(super) fn renews(&self) -> bool {
        matches!(self, Self::Get(_) | Self::Require(_) | Self::Stream(_))
    }

    pub(super) fn is_read(&self) -> bool {
        self.renews() || matches!(self, Self::Has(_) | Self::Ttl(_))
    }
}
