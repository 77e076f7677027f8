//! A keyspace's calls that remove a value, or give it a new expiry.

use std::{convert::identity, fmt};

use futures_core::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};

use super::{Keyspace, conditions::send};
use crate::{
    client::AtomicCall,
    protocol::{Error, Expiry, Guard, Op, Request},
};

impl<T: Serialize + DeserializeOwned> Keyspace<T> {
    /// Removes a value, and gives whether a live value was there.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// assert!(scores.delete("ada").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Decode`] and [`Error::Encode`], only with [`if_equals`](TypedChange::if_equals).
    /// - The errors of [`Kv::delete`](crate::Kv::delete).
    pub fn delete(&self, id: impl AsRef<str>) -> TypedChange<'_, T> {
        TypedChange {
            keyspace: self,
            call: AtomicCall::new(&self.kv, Ok(Request::delete(self.key(id)))),
        }
    }

    /// Gives the live value a new expiry. The result says whether there was a live value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// assert!(scores.expire("ada", Duration::from_secs(600)).await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Decode`] and [`Error::Encode`], only with [`if_equals`](TypedChange::if_equals).
    /// - The errors of [`Kv::expire`](crate::Kv::expire).
    pub fn expire(&self, id: impl AsRef<str>, expiry: impl Into<Expiry>) -> TypedChange<'_, T> {
        let expire = Request::from(Op::Expire { key: self.key(id), guard: Guard::Always });
        TypedChange { keyspace: self, call: AtomicCall::new(&self.kv, Ok(expire.ttl(expiry))) }
    }
}

/// A [`Keyspace::delete`] or [`Keyspace::expire`], yet to be awaited. It gives whether a live value
/// was changed.
#[must_use = "a call does nothing until it is awaited"]
pub struct TypedChange<'a, T> {
    keyspace: &'a Keyspace<T>,
    call: AtomicCall<'a>,
}

impl<T: Serialize + DeserializeOwned> TypedChange<'_, T> {
    /// Acts only if the live value equals `old`, apart from the remaining time.
    pub fn if_equals(self, old: &T) -> Self
    where
        T: PartialEq,
    {
        Self { call: self.keyspace.if_equals(self.call, old), ..self }
    }
}

impl<'a, T> From<TypedChange<'a, T>> for AtomicCall<'a> {
    fn from(change: TypedChange<'a, T>) -> Self {
        change.call
    }
}

impl<'a, T> IntoFuture for TypedChange<'a, T> {
    type Output = Result<bool, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        send(self.call, identity)
    }
}

impl<T> fmt::Debug for TypedChange<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedChange").finish_non_exhaustive()
    }
}
