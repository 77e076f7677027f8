//! A keyspace's calls on several of its values.

use std::future::ready;

use futures_core::Stream;
use futures_util::{TryStreamExt, future::try_join_all};
use serde::{Serialize, de::DeserializeOwned};

use super::{Keyspace, json::decode};
use crate::{
    client::{Call, Keys},
    protocol::{Error, Key},
};

impl<T: Serialize + DeserializeOwned> Keyspace<T> {
    /// Gives the live value or `None` for each id, in order. The ids need not be read at one instant.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// assert_eq!(scores.get_many(["ada", "bob"]).await?, [Some(7), None]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Decode`] if any of the stored values is not a `T`.
    /// - The errors of [`Kv::get_many`](crate::Kv::get_many).
    pub async fn get_many(
        &self,
        ids: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Vec<Option<T>>, Error> {
        let keys: Vec<Key> = ids.into_iter().map(|id| self.key(id)).collect();
        if self.on_load.is_some() {
            return try_join_all(keys.iter().map(|key| self.get_key(key))).await;
        }
        let found = self.kv.get_keys(keys).await?.into_iter();
        found.map(|json| json.map(|json| decode(self.name(), &json)).transpose()).collect()
    }

    /// Lists the ids that start with `prefix` and have a live value, in any order.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// use futures_util::TryStreamExt;
    ///
    /// scores.set("ada", &7).await?;
    /// let ids: Vec<String> = scores.keys("").await?.try_collect().await?;
    /// assert_eq!(ids, ["ada"]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::keys`](crate::Kv::keys).
    pub async fn keys(
        &self,
        prefix: impl AsRef<str>,
    ) -> Result<impl Stream<Item = Result<String, Error>> + Send + Unpin + 'static, Error> {
        Ok(own_ids(self.key(""), self.kv.keys(self.key(prefix)).await?))
    }

    /// Lists the ids of the live values that carry `tag`, in any order. All keyspaces share the tags,
    /// so [`Kv::tagged`](crate::Kv::tagged) finds these values too.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// use futures_util::TryStreamExt;
    ///
    /// scores.set("ada", &7).tag("team:red").await?;
    /// let ids: Vec<String> = scores.tagged("team:red").await?.try_collect().await?;
    /// assert_eq!(ids, ["ada"]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::tagged`](crate::Kv::tagged).
    pub async fn tagged(
        &self,
        tag: impl AsRef<[u8]>,
    ) -> Result<impl Stream<Item = Result<String, Error>> + Send + Unpin + 'static, Error> {
        Ok(own_ids(self.key(""), self.kv.tagged(tag).await?))
    }

    /// Removes this keyspace's values that carry `tag`, and gives the count.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).tag("team:red").await?;
    /// assert_eq!(scores.delete_tagged("team:red").await?, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::delete_tagged`](crate::Kv::delete_tagged).
    pub async fn delete_tagged(&self, tag: impl AsRef<[u8]>) -> Result<u64, Error> {
        self.kv.delete_tagged_under(self.key(""), Key::new(tag)).await
    }

    /// Removes every value of this keyspace.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// kv.set("greeting", "hello").await?;
    /// scores.clear().await?;
    /// assert!(!scores.has("ada").await? && kv.has("greeting").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::clear`](crate::Kv::clear).
    pub fn clear(&self) -> Call<'_, ()> {
        self.kv.clear_prefix(self.key(""))
    }
}

fn own_ids(prefix: Key, keys: Keys) -> impl Stream<Item = Result<String, Error>> + Send + Unpin {
    keys.try_filter_map(move |key| {
        ready(Ok(key.strip_prefix(prefix.as_bytes()).map(|id| String::from_utf8_lossy(id).into())))
    })
}
