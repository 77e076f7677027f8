//! The calls of a keyspace that take options.

use std::{convert::identity, fmt, marker::PhantomData};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use serde::{Serialize, de::DeserializeOwned};

use super::{Keyspace, json::encode};
use crate::{
    client::{AtomicCall, Call},
    protocol::{Error, Expiry, Guard, Lifespan, Op, Remaining, Request, Response, Timestamp},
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

    /// Makes `call` act only if the live value equals `old` as a `T`.
    fn if_equals<'a>(&'a self, call: AtomicCall<'a>, old: &T) -> AtomicCall<'a>
    where
        T: PartialEq,
    {
        let expected = match encode(self.name(), old) {
            Ok(expected) => expected,
            Err(error) => return AtomicCall::new(call.kv, Err(error)),
        };
        let mut call = call.guarded(Guard::equals(expected.clone()));
        call.matches = Some(Box::new(move |stored| {
            Ok(self.comparable(stored)? == self.comparable(&expected)?)
        }));
        call
    }

    /// Decodes with a fixed remaining time, so that `ON_LOAD` cannot make equal values differ.
    fn comparable(&self, json: &[u8]) -> Result<T, Error> {
        self.decode_loaded(json, Remaining::new(Lifespan::FOREVER, Timestamp::EPOCH))
    }
}

fn send<'a, R: 'a>(call: AtomicCall<'a>, output: fn(bool) -> R) -> BoxFuture<'a, Result<R, Error>> {
    match call {
        // This call needs only one request, so the key and the value are moved rather than cloned.
        AtomicCall { kv, request: Ok(request), matches: None } => {
            Call::new(kv, request, Response::into_committed).map_ok(output).boxed()
        }
        call => call.kv.send_prepared(vec![call], |mut only| only.pop()).map_ok(output).boxed(),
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
