use std::{borrow::Cow, fmt, marker::PhantomData, time::SystemTime};

use serde::de::DeserializeOwned;

use super::json::decode;
use crate::protocol::{Error, Expired};

/// The event of a value of a [`Keyspace`](super::Keyspace) that expired.
pub struct ExpiredEntry<T> {
    event: Expired,
    /// Where the colon after the keyspace's name is.
    colon: usize,
    value: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> ExpiredEntry<T> {
    pub(super) fn new(event: Expired) -> Self {
        let colon = event.key().iter().position(|&byte| byte == b':').unwrap_or_default();
        Self { event, colon, value: PhantomData }
    }

    /// The keyspace's name.
    pub fn keyspace(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.event.key()[..self.colon])
    }

    /// The value's id in its keyspace.
    pub fn id(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.event.key().get(self.colon + 1..).unwrap_or_default())
    }

    /// The value that expired, or `None` with shadow copies off.
    ///
    /// # Errors
    ///
    /// [`Error::Decode`]. The event can still be handled by its id, and acknowledged.
    pub fn value(&self) -> Result<Option<T>, Error> {
        self.event.value().map(|json| decode(&self.keyspace(), json)).transpose()
    }

    /// The value's deadline.
    pub fn expires_at(&self) -> SystemTime {
        self.event.expires_at()
    }

    /// As [`Expired::id`].
    pub fn event_id(&self) -> &str {
        self.event.id()
    }

    /// As [`Expired::ack`].
    pub async fn ack(&self) -> Result<(), Error> {
        self.event.ack().await
    }
}

impl<T> fmt::Debug for ExpiredEntry<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ExpiredEntry").field(&self.event).finish()
    }
}
