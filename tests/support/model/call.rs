//! The calls of a history, and how they are made on a `Kv`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use serde_json::json;
use tower_ttl::{
    Error, Expiry, Kv,
    client::{AtomicCall, Change, Keys},
};

pub(super) type Name = &'static str;

pub(super) const KEYS: [Name; 4] = ["a", "ab", "b", ""];
pub(super) const TAGS: [Name; 2] = ["t", "u"];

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
    Increment(Name, i64, Option<Expiry>),
    /// An update that does what [`updated`] does.
    Update(Name, Option<Expiry>),
    /// Of `Set`, `SetTagged`, `Delete` and `Expire`.
    Atomic(Vec<Call>),
    SetTagged(Name, Bytes, Ttl, Name),
    /// Whether `tagged` lists this key for this tag.
    Carries(Name, Name),
    Tagged(Name),
    DeleteTagged(Name),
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
    Count(i64),
    NotAnInteger,
    Overflow,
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

pub(super) fn updated(old: Option<Bytes>) -> Bytes {
    [&old.unwrap_or_default()[..], b"1"].concat().into()
}

/// The number that an increment leaves, or else its answer.
pub(super) fn incremented(old: Option<&Bytes>, by: i64) -> Result<i64, Answer> {
    let text = old.map_or("0".into(), |old| String::from_utf8_lossy(old));
    let old = text.parse::<i64>().ok().filter(|old| old.to_string() == text);
    old.ok_or(Answer::NotAnInteger)?.checked_add(by).ok_or(Answer::Overflow)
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
            Err(Error::NotAnInteger) => Ok(Answer::NotAnInteger),
            Err(Error::Overflow) => Ok(Answer::Overflow),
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
            Self::Increment(key, by, expiry) => {
                let count = expiry.into_iter().fold(kv.increment(key, by), |call, it| call.ttl(it));
                Ok(Answer::Count(count.await?.value()))
            }
            Self::Update(key, expiry) => {
                let update = kv.update(key, updated);
                expiry.into_iter().fold(update, |call, it| call.ttl(it)).await.map(Answer::Value)
            }
            Self::Atomic(calls) => {
                let calls = Vec::from_iter(calls.into_iter().map(|call| call.unsent(kv)));
                kv.atomic().with_all(calls).await.map(Answer::Flag)
            }
            Self::SetTagged(key, value, ttl, tag) => {
                with_ttl!(kv.set(key, value), ttl).tag(tag).await.map(|()| Answer::Flag(true))
            }
            Self::Carries(key, tag) => {
                Ok(Answer::Flag(names(kv.tagged(tag).await?).await?.contains(&key.into())))
            }
            Self::Tagged(tag) => names(kv.tagged(tag).await?).await.map(Answer::Keys),
            Self::DeleteTagged(tag) => Ok(Answer::Count(kv.delete_tagged(tag).await? as i64)),
            Self::Keys(prefix) => names(kv.keys(prefix).await?).await.map(Answer::Keys),
            Self::Clear => kv.clear().await.map(done),
            Self::Sweep => kv.sweep().await.map(|_| Answer::Done),
        }
    }

    fn unsent(self, kv: &Kv) -> AtomicCall<'_> {
        match self {
            Self::Set(key, value, ttl, condition) => {
                let set = with_ttl!(kv.set(key, value), ttl);
                match condition {
                    Condition::Always => set.into(),
                    Condition::Absent => set.if_absent().into(),
                    Condition::Present => set.if_present().into(),
                    Condition::Equals(old) => set.if_equals(old).into(),
                }
            }
            Self::SetTagged(key, value, ttl, tag) => {
                with_ttl!(kv.set(key, value), ttl).tag(tag).into()
            }
            Self::Delete(key, old) => {
                old.into_iter().fold(kv.delete(key), Change::if_equals).into()
            }
            Self::Expire(key, expiry, old) => {
                old.into_iter().fold(kv.expire(key, expiry), Change::if_equals).into()
            }
            other => unreachable!("no atomic has {other:?}"),
        }
    }

    /// Whether an `atomic` goes ahead even if this call of it finds nothing to do.
    pub(super) fn is_optional(&self) -> bool {
        matches!(self, Self::Delete(_, None))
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
            | Self::Increment(key, ..)
            | Self::Update(key, _)
            | Self::SetTagged(key, ..)
            | Self::Carries(key, _)
            | Self::Expire(key, ..) => Some((key, None)),
            Self::Copy(from, to) | Self::Rename(from, to) => {
                Some((from, (from != to).then_some(to)))
            }
            Self::Atomic(_) | Self::Tagged(_) | Self::DeleteTagged(_) => None,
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

async fn names(keys: Keys) -> Result<Vec<String>, Error> {
    keys.map_ok(|key| key.to_string()).try_collect().await
}
