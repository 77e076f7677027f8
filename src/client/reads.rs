//! The calls that read one key.

use bytes::Bytes;

use super::{Call, Get, Kv};
use crate::protocol::{Error, Key, Op, Remaining, Response};

impl Kv {
    /// Gives the live value, or `None`. The read renews an idle value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("greeting", "hello").await?;
    /// assert_eq!(kv.get("greeting").await?.unwrap(), "hello");
    /// assert_eq!(kv.get("farewell").await?, None);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::TooLarge`] if the value is a stream of over 256 MiB. Read it with
    ///   [`stream`](Self::stream).
    /// - The [common errors](crate::Kv#common-errors).
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Get<'_> {
        Get::new(self, Key::new(key))
    }

    /// Gives the live value, and treats a miss as an error. In an axum handler, that error becomes a
    /// 404.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// assert!(matches!(kv.require("farewell").await, Err(Error::KeyNotFound { .. })));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::KeyNotFound`] if there is no live value.
    /// - The errors of [`get`](Self::get).
    pub async fn require(&self, key: impl AsRef<[u8]>) -> Result<Bytes, Error> {
        let mut get = self.get(key);
        (&mut get).await?.ok_or(Error::KeyNotFound { key: get.key })
    }

    /// Gives whether the key has a live value. This call does not renew an idle value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("greeting", "hello").await?;
    /// assert!(kv.has("greeting").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors).
    pub fn has(&self, key: impl AsRef<[u8]>) -> Call<'_, bool> {
        Call::new(self, Op::Has { key: Key::new(key) }, |answer| match answer {
            Response::Present => Ok(true),
            other => Ok(other.into_value()?.is_some()),
        })
    }

    /// Gives how long the live value has left, or `None` if there is no live value. This call does not
    /// renew an idle value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("code", "4711").ttl(Duration::from_secs(10)).await?;
    /// let left = kv.ttl("code").await?.unwrap().left();
    /// assert!(left.is_some_and(|left| left <= Duration::from_secs(10)));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors).
    pub fn ttl(&self, key: impl AsRef<[u8]>) -> Call<'_, Option<Remaining>> {
        Call::new(self, Op::Ttl { key: Key::new(key) }, |answer| match answer {
            Response::Remaining(remaining) => Ok(Some(remaining)),
            Response::Missing => Ok(None),
            other => Err(other.unexpected()),
        })
    }
}
