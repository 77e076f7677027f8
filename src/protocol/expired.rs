use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::{SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use futures_core::{Stream, future::BoxFuture, stream::BoxStream};
use futures_util::{FutureExt, StreamExt};

use super::{Error, Key};
use crate::time::Timestamp;

type Ack = Arc<dyn Fn() -> BoxFuture<'static, Result<(), Error>> + Send + Sync>;

/// The event of an entry that expired.
#[derive(Clone)]
pub struct Expired {
    pub(super) key: Key,
    pub(super) value: Option<Bytes>,
    deadline: Timestamp,
    id: String,
    attempt: u32,
    ack: Option<Ack>,
}

impl Expired {
    /// An event, as a native store gives it to a subscriber outside a group.
    #[doc(hidden)]
    pub fn new(id: String, key: Key, deadline: Timestamp, value: Option<Bytes>) -> Self {
        Self { key, value, deadline, id, attempt: 1, ack: None }
    }

    /// The same event, as the member of a group gets it. `ack` acknowledges it.
    #[must_use]
    #[doc(hidden)]
    pub fn leased<F>(self, attempt: u32, ack: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        Self { attempt, ack: Some(Arc::new(move || ack().boxed())), ..self }
    }

    /// The entry's key.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The value that expired. There is none for a stream, or with shadow copies off.
    pub fn value(&self) -> Option<&Bytes> {
        self.value.as_ref()
    }

    /// The entry's deadline.
    pub fn expires_at(&self) -> SystemTime {
        self.deadline.to_system_time().unwrap_or(UNIX_EPOCH)
    }

    /// Tells this event from all others. It is the same for every subscriber and every delivery.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// How often the group has been given this event, counting from one. A handler can give up on an
    /// event that keeps failing by acknowledging it. Outside a group this is always one.
    pub fn attempt(&self) -> u32 {
        self.attempt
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
            .field("deadline", &self.deadline)
            .finish_non_exhaustive()
    }
}

/// A stream of events. It ends only when the store is closed. After an error, such as
/// [`Error::EventsLost`], keep reading.
pub struct Expirations<T = Expired>(BoxStream<'static, Result<T, Error>>);

impl<T> Expirations<T> {
    /// Wraps a stream of events.
    #[doc(hidden)]
    pub fn new(events: impl Stream<Item = Result<T, Error>> + Send + 'static) -> Self {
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
