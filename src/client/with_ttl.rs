//! Reads that give a value together with its remaining time.

use bytes::Bytes;

use super::{Call, Kv};
use crate::protocol::{ByteStream, Error, Key, Op, Remaining, Response, Value};

impl Kv {
    /// The live value and how long it has left, read in one step. Between a [`get`](Self::get) and
    /// a [`ttl`](Self::ttl), another write could pair one value with the time of another.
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
    /// Those of `get`, and [`Error::Unsupported`] with no [`TtlLayer`](crate::TtlLayer).
    pub async fn get_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
    ) -> Result<Option<(Bytes, Remaining)>, Error> {
        let Some((value, remaining)) = self.entry(Key::new(key), true).await? else {
            return Ok(None);
        };
        Ok(Some((value.read().await?, remaining)))
    }

    /// As [`get_with_ttl`](Self::get_with_ttl), with the value as a [`stream`](Self::stream).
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
