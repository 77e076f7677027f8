use std::fmt;

use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};
use tower::BoxError;

use super::{
    Keyspace,
    json::{decode, encode},
};
use crate::{
    client::load::{LoadOptions, load_error},
    protocol::{Error, Expiry, Key},
};

/// A [`Keyspace::get_or_load`], yet to be awaited.
#[must_use = "a call does nothing until it is awaited"]
pub struct TypedLoad<'a, T, F> {
    keyspace: &'a Keyspace<T>,
    key: Key,
    options: LoadOptions,
    loader: F,
}

impl<T: Serialize + DeserializeOwned> Keyspace<T> {
    /// As [`Kv::get_or_load`](crate::Kv::get_or_load).
    pub fn get_or_load<F, Fut>(&self, id: impl AsRef<str>, loader: F) -> TypedLoad<'_, T, F>
    where
        F: FnOnce() -> Fut,
        Fut: Future<Output = Result<T, BoxError>>,
    {
        TypedLoad { keyspace: self, key: self.key(id), options: LoadOptions::default(), loader }
    }
}

impl<T, F> TypedLoad<'_, T, F> {
    /// Sets the expiry of a loaded value, in place of any other.
    pub fn ttl(mut self, expiry: impl Into<Expiry>) -> Self {
        // A value is loaded only if there is none, so there is nothing to keep.
        self.options.expiry = Some(expiry.into()).filter(|&expiry| expiry != Expiry::Keep);
        self
    }

    /// As [`Load::jitter`](crate::client::Load::jitter).
    pub fn jitter(mut self, share: f64) -> Self {
        self.options.jitter = share;
        self
    }
}

impl<'a, T, F, Fut> IntoFuture for TypedLoad<'a, T, F>
where
    T: Serialize + DeserializeOwned + Send,
    F: FnOnce() -> Fut + Send + 'a,
    Fut: Future<Output = Result<T, BoxError>> + Send,
{
    type Output = Result<T, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { keyspace, key, options, loader } = self;
        async move {
            if let Some(value) = keyspace.get_key(&key).await? {
                return Ok(value);
            }
            let load = async {
                let value = loader().await.map_err(load_error)?;
                Ok((encode(keyspace.name(), &value)?, keyspace.expiries(&value).1))
            };
            let json = keyspace.kv.load_once(key.clone(), options, load).boxed().await?;
            if keyspace.on_load.is_some()
                && let Some(value) = keyspace.get_key(&key).await?
            {
                return Ok(value);
            }
            decode(keyspace.name(), &json)
        }
        .boxed()
    }
}

impl<T, F> fmt::Debug for TypedLoad<'_, T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedLoad").finish_non_exhaustive()
    }
}
