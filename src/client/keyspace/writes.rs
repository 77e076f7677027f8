//! The calls of a keyspace that take options.

use std::{convert::identity, fmt, marker::PhantomData};

use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Keyspace,
    json::{decode, encode},
};
use crate::protocol::{Error, Expiry, Guard, Key, Lifespan, Op, Remaining, Timestamp};

enum Condition<T> {
    Plain(Guard),
    /// Values are compared as `T`s, since equal ones need not have equal JSON.
    Equals(Result<Bytes, Error>, fn(&T, &T) -> bool),
}

struct Write<'a, T> {
    keyspace: &'a Keyspace<T>,
    key: Key,
    condition: Condition<T>,
}

impl<T: Serialize + DeserializeOwned> Write<'_, T> {
    fn if_equals(self, old: &T) -> Self
    where
        T: PartialEq,
    {
        Self { condition: Condition::Equals(encode(self.keyspace.name(), old), T::eq), ..self }
    }

    async fn send(
        &self,
        op: impl Fn(Key, Guard) -> Op,
        expiry: Option<Expiry>,
    ) -> Result<bool, Error> {
        let send = |guard: Guard| self.keyspace.write(op(self.key.clone(), guard), expiry);
        let (expected, equal) = match &self.condition {
            Condition::Plain(guard) => return send(guard.clone()).await,
            Condition::Equals(expected, equal) => (expected.clone()?, equal),
        };
        // Equal values mostly do have equal JSON, which spares the read.
        if self.keyspace.on_load.is_none() && send(Guard::equals(expected.clone())).await? {
            return Ok(true);
        }
        while let Some((bytes, stored)) = self.keyspace.load(&self.key, false).await? {
            let expected = decode(self.keyspace.name(), &expected)?;
            if !equal(&self.comparable(stored), &self.comparable(expected)) {
                break;
            }
            if send(Guard::equals(bytes)).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The time that was left when a value was loaded is no part of it.
    fn comparable(&self, mut value: T) -> T {
        if let Some(on_load) = self.keyspace.on_load {
            on_load(&mut value, Remaining::new(Lifespan::FOREVER, Timestamp::EPOCH));
        }
        value
    }
}

/// A [`Keyspace::set`], yet to be awaited. With a condition, it gives whether the value was written.
#[must_use = "a call does nothing until it is awaited"]
pub struct TypedSet<'a, T, R = ()> {
    write: Write<'a, T>,
    value: Result<Bytes, Error>,
    asked: Option<Expiry>,
    /// That of the value, its type or the settings.
    default: Option<Expiry>,
    result: PhantomData<R>,
}

impl<'a, T: Serialize + DeserializeOwned> TypedSet<'a, T> {
    pub(super) fn new(keyspace: &'a Keyspace<T>, key: Key, value: &T) -> Self {
        let (asked, default) = keyspace.expiries(value);
        let write = Write { keyspace, key, condition: Condition::Plain(Guard::Always) };
        Self { write, value: encode(keyspace.name(), value), asked, default, result: PhantomData }
    }

    /// Writes only if there is no live value.
    pub fn if_absent(self) -> TypedSet<'a, T, bool> {
        self.only(|write| Write { condition: Condition::Plain(Guard::Absent), ..write })
    }

    /// Writes only if there is a live value.
    pub fn if_present(self) -> TypedSet<'a, T, bool> {
        self.only(|write| Write { condition: Condition::Plain(Guard::Present), ..write })
    }

    /// Writes only if the live value equals `old`, apart from the remaining time.
    pub fn if_equals(self, old: &T) -> TypedSet<'a, T, bool>
    where
        T: PartialEq,
    {
        self.only(|write| write.if_equals(old))
    }

    fn only(self, change: impl FnOnce(Write<'a, T>) -> Write<'a, T>) -> TypedSet<'a, T, bool> {
        let Self { write, value, asked, default, .. } = self;
        TypedSet { write: change(write), value, asked, default, result: PhantomData }
    }
}

impl<'a, T: Serialize + DeserializeOwned, R> TypedSet<'a, T, R> {
    /// Sets the expiry, in place of any other.
    pub fn ttl(self, expiry: impl Into<Expiry>) -> Self {
        Self { asked: Some(expiry.into()), ..self }
    }

    fn start(self, output: fn(bool) -> R) -> BoxFuture<'a, Result<R, Error>>
    where
        T: Send,
        R: Send + 'a,
    {
        match self {
            // One request does it, so the key and the value are moved rather than cloned.
            Self {
                write: Write { keyspace, key, condition: Condition::Plain(guard) },
                value: Ok(value),
                asked,
                default,
                ..
            } if asked != Some(Expiry::Keep) => {
                let set = Op::Set { key, value: value.into(), guard };
                keyspace.write(set, asked.or(default)).map_ok(output).boxed()
            }
            set => set.send_in_steps().map_ok(output).boxed(),
        }
    }

    async fn send_in_steps(self) -> Result<bool, Error> {
        let Self { mut write, value, asked, default, .. } = self;
        let value = value?;
        let set = |key, guard| Op::Set { key, value: value.clone().into(), guard };
        match (&write.condition, asked) {
            // With nothing to keep, the keyspace's default applies, which the layer does not know.
            (Condition::Plain(Guard::Absent), Some(Expiry::Keep)) => write.send(set, default).await,
            (Condition::Plain(Guard::Always), Some(Expiry::Keep)) if default.is_some() => loop {
                for (guard, expiry) in [(Guard::Present, asked), (Guard::Absent, default)] {
                    write.condition = Condition::Plain(guard);
                    if write.send(set, expiry).await? {
                        return Ok(true);
                    }
                }
            },
            _ => write.send(set, asked.or(default)).await,
        }
    }
}

impl<'a, T: Serialize + DeserializeOwned + Send> IntoFuture for TypedSet<'a, T> {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.start(drop)
    }
}

impl<'a, T: Serialize + DeserializeOwned + Send> IntoFuture for TypedSet<'a, T, bool> {
    type Output = Result<bool, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.start(identity)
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
    write: Write<'a, T>,
    /// `None` for a delete.
    expiry: Option<Expiry>,
}

impl<'a, T: Serialize + DeserializeOwned> TypedChange<'a, T> {
    pub(super) fn new(keyspace: &'a Keyspace<T>, key: Key, expiry: Option<Expiry>) -> Self {
        Self { write: Write { keyspace, key, condition: Condition::Plain(Guard::Always) }, expiry }
    }

    /// Acts only if the live value equals `old`, apart from the remaining time.
    pub fn if_equals(self, old: &T) -> Self
    where
        T: PartialEq,
    {
        Self { write: self.write.if_equals(old), ..self }
    }
}

impl<'a, T: Serialize + DeserializeOwned + Send> IntoFuture for TypedChange<'a, T> {
    type Output = Result<bool, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { write, expiry } = self;
        let op = move |key, guard| match expiry {
            Some(_) => Op::Expire { key, guard },
            None => Op::Delete { key, guard },
        };
        async move { write.send(op, expiry).await }.boxed()
    }
}

impl<T> fmt::Debug for TypedChange<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedChange").finish_non_exhaustive()
    }
}
