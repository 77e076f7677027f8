use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::{SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use futures_core::{Stream, future::BoxFuture, stream::BoxStream};
use futures_util::StreamExt;

use super::{Error, Key, Timestamp};

/// An entry that expired, as a log keeps it.
#[derive(Clone)]
pub(crate) struct Lapse {
    pub(crate) key: Key,
    pub(crate) deadline: Timestamp,
    pub(crate) value: Option<Bytes>,
}

/// A [`Lapse`] on its way into a log, with the time at which it was found.
#[derive(Clone)]
pub(crate) struct Report {
    pub(crate) lapse: Lapse,
    pub(crate) at: Timestamp,
}

pub(crate) type Ack = Arc<dyn Fn() -> BoxFuture<'static, Result<(), Error>> + Send + Sync>;

/// The event of an entry that expired.
#[derive(Clone)]
pub struct Expired {
    pub(crate) lapse: Lapse,
    pub(crate) id: String,
    pub(crate) ack: Option<Ack>,
}

impl Expired {
    /// The entry's key.
    pub fn key(&self) -> &Key {
        &self.lapse.key
    }

    /// The value that expired. There is none for a stream, or with shadow copies off.
    pub fn value(&self) -> Option<&Bytes> {
        self.lapse.value.as_ref()
    }

    /// The entry's deadline.
    pub fn expires_at(&self) -> SystemTime {
        self.lapse.deadline.to_system_time().unwrap_or(UNIX_EPOCH)
    }

    /// Tells this event from all others. It is the same for every subscriber and every delivery.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Tells the group that the event is handled. Outside a group it does nothing.
    pub async fn ack(&self) -> Result<(), Error> {
        match &self.ack {
            Some(ack) => ack().await,
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Expired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Expired")
            .field("id", &self.id)
            .field("deadline", &self.lapse.deadline)
            .finish_non_exhaustive()
    }
}

/// A stream of events. It ends when the store is closed, and never because of an error: after one,
/// such as [`Error::EventsLost`], read on.
pub struct Expirations<T = Expired>(BoxStream<'static, Result<T, Error>>);

impl<T> Expirations<T> {
    pub(crate) fn new(events: impl Stream<Item = Result<T, Error>> + Send + 'static) -> Self {
        Self(events.fuse().boxed())
    }
}

impl<T> Stream for Expirations<T> {
    type Item = Result<T, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl<T> fmt::Debug for Expirations<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Expirations").finish_non_exhaustive()
    }
}
