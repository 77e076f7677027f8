//! Copying and moving a value within its keyspace.

use serde::{Serialize, de::DeserializeOwned};

use super::Keyspace;
use crate::protocol::Error;

impl<T: Serialize + DeserializeOwned> Keyspace<T> {
    /// Copies a value with its deadline and its tags, and replaces any value under `to`.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// scores.copy("ada", "best").await?;
    /// assert_eq!(scores.get("best").await?, Some(7));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::copy`](crate::Kv::copy).
    pub async fn copy(&self, from: impl AsRef<str>, to: impl AsRef<str>) -> Result<(), Error> {
        self.kv.copy(self.key(from), self.key(to)).await
    }

    /// Moves a value with its deadline and its tags, and replaces any value under `to`.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// scores.rename("ada", "lovelace").await?;
    /// assert_eq!(scores.get("lovelace").await?, Some(7));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::rename`](crate::Kv::rename).
    pub async fn rename(&self, from: impl AsRef<str>, to: impl AsRef<str>) -> Result<(), Error> {
        self.kv.rename(self.key(from), self.key(to)).await
    }
}
