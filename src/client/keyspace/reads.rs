//! A keyspace's calls that read one value.

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use super::{Keyspace, json::decode};
use crate::{
    client::{Call, Get},
    protocol::{Error, Guard, Key, Op, Remaining, Response},
};

impl<T: Serialize + DeserializeOwned> Keyspace<T> {
    /// Gives the live value, or `None`. The read renews an idle value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// assert_eq!(scores.get("ada").await?, Some(7));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Decode`] if the stored value is not a `T`. The value stays in the store.
    /// - The errors of [`Kv::get`](crate::Kv::get).
    pub async fn get(&self, id: impl AsRef<str>) -> Result<Option<T>, Error> {
        self.get_key(&self.key(id)).await
    }

    pub(super) async fn get_key(&self, key: &Key) -> Result<Option<T>, Error> {
        if self.on_load.is_some() {
            return Ok(self.load(key, true).await?.map(|(_, value)| value));
        }
        Get::new(&self.kv, key.clone()).await?.map(|bytes| decode(self.name(), &bytes)).transpose()
    }

    /// Gives the live value, and treats a miss as an error.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// assert_eq!(scores.require("ada").await?, 7);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::KeyNotFound`] if there is no live value.
    /// - [`Error::Decode`] if the stored value is not a `T`. The value stays in the store.
    /// - The errors of [`Kv::get`](crate::Kv::get).
    pub async fn require(&self, id: impl AsRef<str>) -> Result<T, Error> {
        let id = id.as_ref();
        self.get(id).await?.ok_or_else(|| Error::KeyNotFound { key: self.key(id) })
    }

    /// Removes the live value and gives it. If several callers race, exactly one gets the value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// assert_eq!(scores.take("ada").await?, Some(7));
    /// assert_eq!(scores.take("ada").await?, None);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Decode`] if the stored value is not a `T`. The value stays in the store.
    /// - The errors of [`Kv::take`](crate::Kv::take).
    pub async fn take(&self, id: impl AsRef<str>) -> Result<Option<T>, Error> {
        let key = self.key(id);
        // The value is decoded before it is deleted, since a value that does not decode must stay.
        while let Some((bytes, value)) = self.load(&key, false).await? {
            let delete = Op::Delete { key: key.clone(), guard: Guard::equals(bytes) };
            if Call::new(&self.kv, delete, Response::into_committed).await? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// Gives whether the id has a live value. This call neither decodes nor renews the value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// assert!(scores.has("ada").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::has`](crate::Kv::has).
    pub fn has(&self, id: impl AsRef<str>) -> Call<'_, bool> {
        self.kv.has(self.key(id))
    }

    /// Gives how long the live value has left, or `None` if there is no live value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Expiry, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).ttl(Expiry::Never).await?;
    /// assert_eq!(scores.ttl("ada").await?.unwrap().left(), None);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::ttl`](crate::Kv::ttl).
    pub fn ttl(&self, id: impl AsRef<str>) -> Call<'_, Option<Remaining>> {
        self.kv.ttl(self.key(id))
    }

    /// Reads the value past any front tier, and gives it as bytes and decoded.
    async fn load(&self, key: &Key, renew: bool) -> Result<Option<(Bytes, T)>, Error> {
        let Some((stored, remaining)) = self.kv.entry(key.clone(), renew).await? else {
            return Ok(None);
        };
        let bytes = stored.read().await?;
        let value = self.decode_loaded(&bytes, remaining)?;
        Ok(Some((bytes, value)))
    }
}
