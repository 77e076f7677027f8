//! Sweeping and closing a store.

use super::{Call, Kv};
use crate::protocol::{Op, Response};

impl Kv {
    /// Ends the sweeper and closes the store, for every clone. Behind a `TtlLayer`, later calls fail
    /// with [`Error::Closed`](crate::Error::Closed).
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.close().await?;
    /// assert!(matches!(kv.get("greeting").await, Err(Error::Closed)));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors).
    pub fn close(&self) -> Call<'_, ()> {
        Call::new(self, Op::Close, |_| Ok(()))
    }

    /// Reclaims every expired entry now, and gives how many there were. The sweeper does this work in
    /// the background, so only tests need this call.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("greeting", "hello").await?;
    /// assert_eq!(kv.sweep().await?, 0);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors).
    pub fn sweep(&self) -> Call<'_, u64> {
        Call::new(self, Op::Sweep, Response::into_swept)
    }
}
