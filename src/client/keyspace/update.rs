//! A keyspace's calls that make a new value from the live one.

use std::fmt;

use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};

use super::{Keyspace, json::encode};
use crate::{
    client::Increment,
    protocol::{Error, Expiry, Key, Remaining},
};

impl<T: Serialize + DeserializeOwned> Keyspace<T> {
    /// Calls `change` with the live value or `None`, stores the result, and gives what was stored.
    ///
    /// If another write comes in between, `change` runs again, so it should have no side effects. A
    /// live value keeps its deadline, whatever its fields say. A new value gets its expiry as in
    /// [`set`](Self::set).
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// assert_eq!(scores.update("ada", |best| best.unwrap_or(0).max(9)).await?, 9);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Decode`] if the stored value is not a `T`. The value stays in the store.
    /// - [`Error::Encode`] if the value would not read back as it was written, such as a NaN.
    /// - The errors of [`Kv::update`](crate::Kv::update).
    pub fn update<F>(&self, id: impl AsRef<str>, change: F) -> TypedUpdate<'_, T, F>
    where
        F: FnMut(Option<T>) -> T,
    {
        TypedUpdate { keyspace: self, key: self.key(id), expiry: None, change }
    }
}

impl Keyspace<i64> {
    /// Adds `by` to a counter, in one step. A new counter gets the call's expiry, or else the expiry in
    /// the keyspace's settings, or else the layer's default.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// let attempts = kv.keyspace_named::<i64>("attempts")?;
    /// assert_eq!(attempts.increment("ada", 1).await?.value(), 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::increment`](crate::Kv::increment).
    pub fn increment(&self, id: impl AsRef<str>, by: i64) -> Increment<'_> {
        self.configured_ttl.into_iter().fold(self.kv.increment(self.key(id), by), Increment::ttl)
    }
}

/// A [`Keyspace::update`], yet to be awaited.
#[must_use = "a call does nothing until it is awaited"]
pub struct TypedUpdate<'a, T, F> {
    keyspace: &'a Keyspace<T>,
    key: Key,
    expiry: Option<Expiry>,
    change: F,
}

impl<T, F> TypedUpdate<'_, T, F> {
    /// Sets the expiry of a new value, in place of any other.
    pub fn ttl(self, expiry: impl Into<Expiry>) -> Self {
        Self { expiry: Some(expiry.into()).filter(|&expiry| expiry != Expiry::Keep), ..self }
    }
}

impl<'a, T, F> IntoFuture for TypedUpdate<'a, T, F>
where
    T: Serialize + DeserializeOwned + Send,
    F: FnMut(Option<T>) -> T + Send + 'a,
{
    type Output = Result<T, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { keyspace, key, expiry, mut change } = self;
        let change = move |old: Option<(Bytes, Remaining)>| {
            let old = old.map(|(json, remaining)| keyspace.decode_loaded(&json, remaining));
            let new = change(old.transpose()?);
            Ok((encode(keyspace.name(), &new)?, expiry.or(keyspace.expiries(&new).1), new))
        };
        keyspace.kv.update_entry(key, change).boxed()
    }
}

impl<T, F> fmt::Debug for TypedUpdate<'_, T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedUpdate").finish_non_exhaustive()
    }
}
