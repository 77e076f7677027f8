//! Storing a typed value, with its options and conditions.

use std::{convert::identity, fmt, marker::PhantomData};

use futures_core::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};

use super::{Keyspace, conditions::send, json::encode};
use crate::{
    client::AtomicCall,
    protocol::{Error, Expiry, Guard, Request},
};

impl<T: Serialize + DeserializeOwned> Keyspace<T> {
    /// Stores a value. [`TypedSet`] has the expiry, conditions and tags.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).ttl(Duration::from_secs(600)).await?;
    /// assert!(scores.set("ada", &8).if_equals(&7).await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Encode`] if the value would not read back as it was written, such as a NaN.
    /// - [`Error::Decode`] if [`if_equals`](TypedSet::if_equals) meets a stored value that is not a
    ///   `T`.
    /// - The errors of [`Kv::set`](crate::Kv::set).
    pub fn set(&self, id: impl AsRef<str>, value: &T) -> TypedSet<'_, T> {
        let (asked, default) = self.expiries(value);
        let request = encode(self.name(), value).map(|json| Request::set(self.key(id), json));
        let call = AtomicCall::new(&self.kv, request);
        TypedSet { keyspace: self, call, asked, default, result: PhantomData }
    }
}

/// A [`Keyspace::set`], yet to be awaited. With a condition, it gives whether the value was written.
#[must_use = "a call does nothing until it is awaited"]
pub struct TypedSet<'a, T, R = ()> {
    keyspace: &'a Keyspace<T>,
    call: AtomicCall<'a>,
    asked: Option<Expiry>,
    /// The expiry of the value, of its type or of the settings.
    default: Option<Expiry>,
    result: PhantomData<R>,
}

impl<'a, T: Serialize + DeserializeOwned> TypedSet<'a, T> {
    /// Writes only if there is no live value.
    pub fn if_absent(self) -> TypedSet<'a, T, bool> {
        self.only(|call| call.guarded(Guard::Absent))
    }

    /// Writes only if there is a live value.
    pub fn if_present(self) -> TypedSet<'a, T, bool> {
        self.only(|call| call.guarded(Guard::Present))
    }

    /// Writes only if the live value equals `old`, apart from the remaining time.
    pub fn if_equals(self, old: &T) -> TypedSet<'a, T, bool>
    where
        T: PartialEq,
    {
        let keyspace = self.keyspace;
        self.only(|call| keyspace.if_equals(call, old))
    }

    fn only(self, guard: impl FnOnce(AtomicCall<'a>) -> AtomicCall<'a>) -> TypedSet<'a, T, bool> {
        let Self { keyspace, call, asked, default, .. } = self;
        TypedSet { keyspace, call: guard(call), asked, default, result: PhantomData }
    }
}

impl<T, R> TypedSet<'_, T, R> {
    /// Sets the expiry, in place of any other.
    pub fn ttl(self, expiry: impl Into<Expiry>) -> Self {
        Self { asked: Some(expiry.into()), ..self }
    }

    /// As [`Set::tag`](crate::client::Set::tag).
    pub fn tag(self, tag: impl AsRef<[u8]>) -> Self {
        Self { call: self.call.edit(|request| request.extensions.add_tag(tag)), ..self }
    }
}

impl<'a, T, R> From<TypedSet<'a, T, R>> for AtomicCall<'a> {
    fn from(TypedSet { call, asked, default, .. }: TypedSet<'a, T, R>) -> Self {
        call.edit(|request| {
            asked.into_iter().for_each(|expiry| request.extensions.set_expiry(expiry));
            // If `Keep` finds no live value, the keyspace's default wins over the layer's.
            if let (Some(Expiry::Keep), Some(default)) = (asked, default) {
                request.extensions.set_default_expiry(default);
            }
        })
    }
}

impl<'a, T> IntoFuture for TypedSet<'a, T> {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        send(self.into(), drop)
    }
}

impl<'a, T> IntoFuture for TypedSet<'a, T, bool> {
    type Output = Result<bool, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        send(self.into(), identity)
    }
}

impl<T, R> fmt::Debug for TypedSet<'_, T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedSet").finish_non_exhaustive()
    }
}
