use std::{fmt, pin::pin, time::Duration};

use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::{FutureExt, future::maybe_done};
use serde::{Serialize, de::DeserializeOwned};
use tower::BoxError;

use super::{
    Keyspace,
    json::{decode, encode},
};
use crate::{
    client::load::{Fetched, LoadOptions, Miss, load_error, load_options},
    protocol::{Error, Expiry, Key},
};

/// A [`Keyspace::get_or_load`], yet to be awaited.
#[must_use = "a call does nothing until it is awaited"]
pub struct TypedLoad<'a, T, F> {
    keyspace: &'a Keyspace<T>,
    key: Key,
    options: LoadOptions,
    loader: F,
    refresh: Option<Refresh<T, F>>,
}

/// Starts a refresh after a hit. This is a function pointer, so that only `refresh_ahead` demands a
/// `'static` loader.
type Refresh<T, F> = fn(TypedLoad<'_, T, F>, &T) -> Result<(), Error>;

impl<T: Serialize + DeserializeOwned> Keyspace<T> {
    /// Gives the live value. On a miss, it calls `loader`, and stores and gives the result.
    ///
    /// A stored value that does not decode is loaded again and replaced. A loaded value that does not
    /// encode cannot be stored or shared, so each caller gets it from its own loader.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// assert_eq!(scores.get_or_load("ada", || async { Ok(7) }).await?, 7);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Decode`] and [`Error::Encode`], only with [`strict`](TypedLoad::strict).
    /// - The errors of [`Kv::get_or_load`](crate::Kv::get_or_load).
    pub fn get_or_load<F, Fut>(&self, id: impl AsRef<str>, loader: F) -> TypedLoad<'_, T, F>
    where
        F: FnOnce() -> Fut,
        Fut: Future<Output = Result<T, BoxError>>,
    {
        TypedLoad {
            keyspace: self,
            key: self.key(id),
            options: LoadOptions::default(),
            loader,
            refresh: None,
        }
    }
}

impl<T, F> TypedLoad<'_, T, F> {
    load_options!(keyspace.kv);

    /// As [`Load::refresh_ahead`](crate::client::Load::refresh_ahead).
    pub fn refresh_ahead<Fut>(mut self, share: f64) -> Self
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        F: FnOnce() -> Fut + Send + 'static,
        Fut: Future<Output = Result<T, BoxError>> + Send + 'static,
    {
        self.options.refresh_after = Some(share);
        self.refresh = Some(|TypedLoad { keyspace, key, options, loader, .. }, hit| {
            let owned = (keyspace.clone(), key.clone(), options.clone());
            keyspace.kv.refresh_if_due(&key, &options, keyspace.expiries(hit).1, |low| async move {
                let (keyspace, key, options) = owned;
                let fetch = async { keyspace.fetched(&loader().await.map_err(load_error)?) };
                let miss =
                    Miss { refresh_below: Some(low), ..Miss::new(&keyspace.kv, key, options) };
                miss.load(fetch).await.map(drop)
            })
        });
        self
    }
}

impl<T: Serialize + DeserializeOwned> Keyspace<T> {
    pub(super) fn fetched(&self, value: &T) -> Result<Fetched, Error> {
        Ok((encode(self.name(), value)?, self.expiries(value).1))
    }

    /// Decodes what a load gave. For a type with `ON_LOAD`, it reads the value again to get the
    /// remaining time.
    pub(super) async fn finish_load(
        &self,
        key: &Key,
        json: Bytes,
        options: &LoadOptions,
    ) -> Result<T, Error> {
        if self.on_load.is_some() && !self.kv.skips_read(key, options) {
            match self.get_key(key).await {
                Ok(Some(value)) => return Ok(value),
                Ok(None) => {}
                Err(error) => options.tolerate(&error)?,
            }
        }
        decode(self.name(), &json)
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
                kv.breaker().record_read(&found);
                match (found, self.refresh) {
                    (Ok(Some(value)), Some(refresh)) => {
                        return refresh(self, &value).map(|()| value);
                    }
                    (Ok(Some(value)), None) => return Ok(value),
                    (missed, _) => read_error = missed.err(),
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
        let Self { keyspace, key, options, loader, .. } = self;
        // The loader runs once, in the flight or after it. Its value is kept in case it does not
        // encode.
        let mut own = pin!(maybe_done(async { loader().await.map_err(load_error) }));
        let load = async {
            own.as_mut().await;
            match own.as_mut().output_mut() {
                Some(Ok(value)) => keyspace.fetched(value),
                Some(Err(error)) => Err(error.clone()),
                None => unreachable!("the loader has finished"),
            }
        };
        let decodes = |json: &[u8]| decode::<T>(keyspace.name(), json).map(drop);
        let miss = Miss::new(&keyspace.kv, key.clone(), options.clone());
        let miss = Miss { read_error, decodes: &decodes, ..miss };
        let loaded = match miss.load(load).await {
            Err(error @ Error::Encode { .. }) => {
                options.tolerate(&error)?;
                options.limit(own.as_mut()).await?;
                return own.take_output().unwrap_or(Err(error));
            }
            loaded => loaded?,
        };
        match loaded.unstored {
            None => keyspace.finish_load(&key, loaded.value, &options).await,
            Some(_) => decode(keyspace.name(), &loaded.value),
        }
    }
}

impl<T, F> fmt::Debug for TypedLoad<'_, T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedLoad").finish_non_exhaustive()
    }
}
