use std::{fmt, pin::pin, time::Duration};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, future::maybe_done};
use serde::{Serialize, de::DeserializeOwned};
use tower::BoxError;

use super::{
    Keyspace,
    json::{decode, encode},
};
use crate::{
    client::load::{LoadOptions, Miss, load_error},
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
    ///
    /// A stored value that does not decode is loaded again and replaced. A loaded value that does
    /// not encode cannot be stored or shared, so each caller gets it from its own loader.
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

    /// As [`Load::tag`](crate::client::Load::tag).
    pub fn tag(mut self, tag: impl AsRef<[u8]>) -> Self {
        self.options.add_tag(tag.as_ref());
        self
    }

    /// As [`Load::jitter`](crate::client::Load::jitter).
    pub fn jitter(mut self, share: f64) -> Self {
        self.options.jitter = share;
        self
    }

    /// As [`Load::strict`](crate::client::Load::strict). It also gives [`Error::Decode`] and
    /// [`Error::Encode`].
    pub fn strict(mut self) -> Self {
        self.options.strict = true;
        self
    }

    /// As [`Load::timeout`](crate::client::Load::timeout).
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.options.timeout = Some(limit);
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
        async move {
            let (kv, mut read_error) = (&self.keyspace.kv, None);
            if !kv.skips_read(&self.key, &self.options) {
                let found = self.keyspace.get_key(&self.key).await;
                kv.breaker().record(&found);
                match found {
                    Ok(Some(value)) => return Ok(value),
                    missed => read_error = missed.err(),
                }
            }
            self.load(read_error).boxed().await
        }
        .boxed()
    }
}

impl<T, F, Fut> TypedLoad<'_, T, F>
where
    T: Serialize + DeserializeOwned + Send,
    F: FnOnce() -> Fut + Send,
    Fut: Future<Output = Result<T, BoxError>> + Send,
{
    async fn load(self, read_error: Option<Error>) -> Result<T, Error> {
        let Self { keyspace, key, options, loader } = self;
        // It runs once, in the flight or after it, and keeps its value in case that does not encode.
        let mut own = pin!(maybe_done(async { loader().await.map_err(load_error) }));
        let load = async {
            own.as_mut().await;
            match own.as_mut().output_mut() {
                Some(Ok(value)) => {
                    Ok((encode(keyspace.name(), value)?, keyspace.expiries(value).1))
                }
                Some(Err(error)) => Err(error.clone()),
                None => unreachable!("the loader has finished"),
            }
        };
        let decodes = |json: &[u8]| decode::<T>(keyspace.name(), json).map(drop);
        let miss = Miss {
            kv: &keyspace.kv,
            key: key.clone(),
            options: options.clone(),
            read_error,
            decodes: &decodes,
        };
        let loaded = match miss.load(load).await {
            Err(error @ Error::Encode { .. }) => {
                options.tolerate(&error)?;
                options.limit(own.as_mut()).await?;
                return own.take_output().unwrap_or(Err(error));
            }
            loaded => loaded?,
        };
        if keyspace.on_load.is_some() && loaded.unstored.is_none() {
            match keyspace.get_key(&key).await {
                Ok(Some(value)) => return Ok(value),
                Ok(None) => {}
                Err(error) => options.tolerate(&error)?,
            }
        }
        decode(keyspace.name(), &loaded.value)
    }
}

impl<T, F> fmt::Debug for TypedLoad<'_, T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedLoad").finish_non_exhaustive()
    }
}
