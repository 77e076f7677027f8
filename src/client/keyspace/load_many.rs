use std::{fmt, time::Duration};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, future::try_join_all};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use tower::BoxError;

use super::{Keyspace, json::decode};
use crate::{
    client::load::{LoadOptions, load_error, load_options},
    protocol::{Error, Expiry, Key},
};

/// A [`Keyspace::get_many_or_load`], yet to be awaited.
#[must_use = "a call does nothing until it is awaited"]
pub struct TypedLoadMany<'a, T, F> {
    keyspace: &'a Keyspace<T>,
    keys: Vec<Key>,
    options: LoadOptions,
    loader: F,
}

impl<T: Serialize + DeserializeOwned> Keyspace<T> {
    /// Gives the value or `None` for each id, in order. One call of `loader` gets all the missing ids,
    /// and gives pairs of an id and its value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// let load = scores.get_many_or_load(["ada", "bob"], |_missing| async { Ok([("ada", 7)]) });
    /// assert_eq!(load.await?, [Some(7), None]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Decode`] and [`Error::Encode`], only with [`strict`](TypedLoadMany::strict).
    /// - The errors of [`Kv::get_many_or_load`](crate::Kv::get_many_or_load).
    pub fn get_many_or_load<F, Fut, I, K>(
        &self,
        ids: impl IntoIterator<Item: AsRef<str>>,
        loader: F,
    ) -> TypedLoadMany<'_, T, F>
    where
        F: FnMut(Vec<String>) -> Fut,
        Fut: Future<Output = Result<I, BoxError>>,
        I: IntoIterator<Item = (K, T)>,
        K: AsRef<str>,
    {
        let keys = ids.into_iter().map(|id| self.key(id)).collect();
        TypedLoadMany { keyspace: self, keys, options: LoadOptions::default(), loader }
    }
}

impl<T, F> TypedLoadMany<'_, T, F> {
    load_options!(keyspace.kv);
}

impl<'a, T, F, Fut, I, K> IntoFuture for TypedLoadMany<'a, T, F>
where
    T: Serialize + DeserializeOwned + Send,
    F: FnMut(Vec<String>) -> Fut + Send + 'a,
    Fut: Future<Output = Result<I, BoxError>> + Send + 'a,
    I: IntoIterator<Item = (K, T)>,
    K: AsRef<str>,
{
    type Output = Result<Vec<Option<T>>, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { keyspace, keys, options, mut loader } = self;
        async move {
            let (name, options) = (keyspace.name(), &options);
            // The values that do not encode, and so can only be handed to this caller.
            let unencoded = &Mutex::new(Vec::<(Key, T)>::new());
            let fetch = |(id, value): (K, T)| {
                let key = keyspace.key(id);
                let fetched = keyspace.fetched(&value);
                if fetched.is_err() {
                    unencoded.lock().push((key.clone(), value));
                }
                (key, fetched)
            };
            let loader = move |missing: Vec<Key>| {
                let id = |key: &Key| String::from_utf8_lossy(&key[name.len() + 1..]).into_owned();
                let loading = loader(missing.iter().map(id).collect());
                async move { Ok(loading.await.map_err(load_error)?.into_iter().map(fetch).collect()) }
            };
            let decodes = |json: &[u8]| decode::<T>(name, json).map(drop);
            let results = keyspace.kv.load_batch(&keys, options, decodes, loader).await?;
            let finish = |(key, result)| async move {
                match result {
                    Ok(Some(json)) => keyspace.finish_load(key, json, options).await.map(Some),
                    Ok(None) => Ok(None),
                    Err(error @ Error::Encode { .. }) => {
                        options.tolerate(&error)?;
                        let mut unencoded = unencoded.lock();
                        let at = unencoded.iter().position(|(its, _)| its == key).ok_or(error)?;
                        Ok(Some(unencoded.swap_remove(at).1))
                    }
                    Err(error) => Err(error),
                }
            };
            let finishing: Vec<_> = keys.iter().zip(results).map(finish).collect();
            try_join_all(finishing).await
        }
        .boxed()
    }
}

impl<T, F> fmt::Debug for TypedLoadMany<'_, T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedLoadMany").field("ids", &self.keys.len()).finish_non_exhaustive()
    }
}
