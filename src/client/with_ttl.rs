//! Reads that give a value together with its remaining time.

use bytes::Bytes;

use super::{Call, Kv};
use crate::protocol::{ByteStream, Error, Key, Op, Remaining, Response, Value};

impl Kv {
    /// Gives the live value and how long it has left, in one step. With a separate [`get`](Self::get)
    /// and [`ttl`](Self::ttl), a write in between could pair one value with the time of another.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower::Layer;
    /// # use tower_ttl::{Kv, TtlLayer, store::Memory};
    /// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("page", "hello").await?;
    /// let (page, remaining) = kv.get_with_ttl("page").await?.unwrap();
    /// assert!(page == "hello" && remaining.left().is_some());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Unsupported`] if nothing in the stack keeps deadlines.
    /// - The errors of [`get`](Self::get).
    pub async fn get_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
    ) -> Result<Option<(Bytes, Remaining)>, Error> {
        let Some((value, remaining)) = self.entry(Key::new(key), true).await? else {
            return Ok(None);
        };
        Ok(Some((value.read().await?, remaining)))
    }

    /// Gives the live value as a [`stream`](Self::stream), and how long it has left, in one step.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("file", "hello").await?;
    /// let (body, remaining) = kv.stream_with_ttl("file").await?.unwrap();
    /// assert!(body.size() == Some(5) && remaining.left().is_some());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Unsupported`] if nothing in the stack keeps deadlines.
    /// - The errors of [`stream`](Self::stream).
    pub async fn stream_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
    ) -> Result<Option<(ByteStream, Remaining)>, Error> {
        let entry = self.entry(Key::new(key), true).await?;
        Ok(entry.map(|(value, remaining)| (value.into_stream(), remaining)))
    }

    pub(super) fn entry(&self, key: Key, renew: bool) -> Call<'_, Option<(Value, Remaining)>> {
        Call::new(self, Op::Load { key, renew }, Response::into_entry)
    }
}
