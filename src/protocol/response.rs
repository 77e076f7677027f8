use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_core::{Stream, stream::BoxStream};
use futures_util::{StreamExt, stream};

use super::{
    Capabilities, Changes, Count, Error, Expirations, GroupInfo, Key, LogReply, Outcomes, Snapshot,
    Stats, Value,
};
use crate::time::{Remaining, Timestamp};

/// The answer to a [`Request`](super::Request).
///
/// A miss is a response, as a 404 is in HTTP, so that retry and breaker layers do not count it.
#[derive(Debug)]
#[non_exhaustive]
pub enum Response {
    /// The value.
    Value(Value),
    /// There is no value.
    Missing,
    /// There is a value.
    Present,
    /// How long the value has left.
    Remaining(Remaining),
    /// The value, and how long it has left.
    Entry(Box<(Value, Remaining)>),
    /// A value or none for each key.
    Values(Vec<Option<Value>>),
    /// A counter, just after an increment.
    Count(Box<Count>),
    /// What came of a write.
    Written(Outcomes),
    /// A list of keys.
    Keys(Listing),
    /// How many expired entries were reclaimed.
    Swept(u64),
    /// A subscription.
    Events(Expirations),
    /// The changes to a shared store.
    Changes(Changes),
    /// The groups of subscribers.
    Groups(Vec<GroupInfo>),
    /// What the store knows of its size.
    Stats(Box<Stats>),
    /// What the store can do.
    Capabilities(Box<Capabilities>),
    /// What an indexed store holds under some keys.
    Snapshot(Snapshot),
    /// The answer of an indexed store's event log.
    Log(Box<LogReply>),
    /// It is done, and there is nothing to report.
    Done,
    /// The store does not know this operation.
    Unsupported,
}

impl Response {
    /// The answer to a read: `Value` or `Missing`.
    #[inline]
    pub fn found(value: Option<impl Into<Value>>) -> Self {
        match value {
            Some(value) => Self::Value(value.into()),
            None => Self::Missing,
        }
    }

    /// The answer to a write from a store with one target: committed, or else not found.
    #[inline]
    pub fn written(committed: bool) -> Self {
        Self::Written(Outcomes::single(committed))
    }

    /// Reads the answer to a `Get`, a `Take` or an `Upload`.
    #[inline]
    pub fn into_value(self) -> Result<Option<Value>, Error> {
        match self {
            Self::Value(value) => Ok(Some(value)),
            Self::Missing => Ok(None),
            other => Err(other.unexpected()),
        }
    }

    /// Reads the answer to a write.
    #[inline]
    pub fn into_outcomes(self) -> Result<Outcomes, Error> {
        match self {
            Self::Written(outcomes) => Ok(outcomes),
            other => Err(other.unexpected()),
        }
    }

    /// Reads the answer to a write: whether it made the change. A failure of any target is an error.
    #[inline]
    pub fn into_committed(self) -> Result<bool, Error> {
        self.into_outcomes()?.committed()
    }

    /// Reads the answer to an `Upload`.
    pub fn into_required(self) -> Result<Value, Error> {
        self.into_value()?.ok_or_else(|| Self::Missing.unexpected())
    }

    /// Reads the answer to a `Load`.
    pub fn into_entry(self) -> Result<Option<(Value, Remaining)>, Error> {
        match self {
            Self::Entry(entry) => Ok(Some(*entry)),
            Self::Missing => Ok(None),
            other => Err(other.unexpected()),
        }
    }

    /// Reads an answer that lists keys.
    pub fn into_listing(self) -> Result<Listing, Error> {
        match self {
            Self::Keys(listing) => Ok(listing),
            other => Err(other.unexpected()),
        }
    }

    /// Reads the answer to a `Subscribe`.
    pub fn into_events(self) -> Result<Expirations, Error> {
        match self {
            Self::Events(events) => Ok(events),
            Self::Unsupported => Err(Error::EventsOff),
            other => Err(other.unexpected()),
        }
    }

    /// Reads the answer to a `Sweep`.
    pub fn into_swept(self) -> Result<u64, Error> {
        match self {
            Self::Swept(count) => Ok(count),
            other => Err(other.unexpected()),
        }
    }

    /// Reads the answer to a `Stats`. A store that does not know the question has no figures.
    pub(crate) fn read_stats(answer: Result<Self, Error>) -> Result<Stats, Error> {
        match answer {
            Ok(Self::Stats(stats)) => Ok(*stats),
            Ok(Self::Unsupported) | Err(Error::Unsupported { .. }) => Ok(Stats::default()),
            other => Err(other?.unexpected()),
        }
    }

    /// Reads the answer to a `Hello`. A store that does not know the question claims nothing.
    pub(crate) fn read_capabilities(answer: Result<Self, Error>) -> Result<Capabilities, Error> {
        match answer {
            Ok(Self::Capabilities(capabilities)) => Ok(*capabilities),
            Ok(Self::Unsupported) | Err(Error::Unsupported { .. }) => Ok(Capabilities::default()),
            other => Err(other?.unexpected()),
        }
    }

    /// The error for an answer that does not fit its request.
    #[cold]
    pub fn unexpected(self) -> Error {
        match self {
            Self::Unsupported => Error::unsupported("this operation, on this store"),
            other => Error::store(format!("its answer does not fit the request: {other:?}")),
        }
    }
}

impl From<Capabilities> for Response {
    fn from(capabilities: Capabilities) -> Self {
        Self::Capabilities(Box::new(capabilities))
    }
}

impl From<Stats> for Response {
    fn from(stats: Stats) -> Self {
        Self::Stats(Box::new(stats))
    }
}

impl From<LogReply> for Response {
    fn from(reply: LogReply) -> Self {
        Self::Log(Box::new(reply))
    }
}

/// One key of a [`Listing`].
#[derive(Clone, Debug)]
pub struct Listed {
    /// The key.
    pub key: Key,
    /// Its value's deadline, if the store has it at hand. It saves the layer a read.
    pub deadline: Option<Timestamp>,
}

impl From<Key> for Listed {
    fn from(key: Key) -> Self {
        Self { key, deadline: None }
    }
}

/// A stream of keys.
pub struct Listing(BoxStream<'static, Result<Listed, Error>>);

impl Listing {
    /// Wraps a stream of keys.
    pub fn new(keys: impl Stream<Item = Result<Listed, Error>> + Send + 'static) -> Self {
        Self(keys.boxed())
    }
}

impl<T: Into<Listed>> FromIterator<T> for Listing {
    fn from_iter<I: IntoIterator<Item = T>>(keys: I) -> Self {
        Self::new(stream::iter(Vec::from_iter(keys.into_iter().map(|key| Ok(key.into())))))
    }
}

impl Stream for Listing {
    type Item = Result<Listed, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listing").finish_non_exhaustive()
    }
}
