//! Copying and moving a value.

use super::{Call, Kv};
use crate::protocol::{Error, Key, Op, Response};

impl Kv {
    /// Copies a value with its deadline and its tags, and replaces any value under `to`.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("draft", "hello").await?;
    /// kv.copy("draft", "backup").await?;
    /// assert_eq!(kv.require("backup").await?, "hello");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::KeyNotFound`] if `from` has no live value. `to` then stays as it is.
    /// - [`Error::Full`] if the store has no room.
    /// - The [common errors](crate::Kv#common-errors).
    pub async fn copy(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<(), Error> {
        let (from, to) = (Key::new(from), Key::new(to));
        self.transfer(from.clone(), Op::Copy { from, to }).await
    }

    /// Moves a value with its deadline and its tags, and replaces any value under `to`.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("draft", "hello").await?;
    /// kv.rename("draft", "final").await?;
    /// assert!(kv.has("final").await? && !kv.has("draft").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::KeyNotFound`] if `from` has no live value. `to` then stays as it is.
    /// - [`Error::Full`] if the store has no room for both keys.
    /// - The [common errors](crate::Kv#common-errors).
    pub async fn rename(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<(), Error> {
        let (from, to) = (Key::new(from), Key::new(to));
        self.transfer(from.clone(), Op::Move { from, to }).await
    }

    async fn transfer(&self, source: Key, op: Op) -> Result<(), Error> {
        let committed = Call::new(self, op, Response::into_committed).await?;
        committed.then_some(()).ok_or(Error::KeyNotFound { key: source })
    }
}
