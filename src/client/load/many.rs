use std::{fmt, time::Duration};

use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tower::BoxError;

use super::options::{LoadOptions, load_error, load_options};
use crate::{
    client::Kv,
    protocol::{Error, Expiry, Key},
};

/// A [`Kv::get_many_or_load`], yet to be awaited.
#[must_use = "a call does nothing until it is awaited"]
pub struct LoadMany<'a, F> {
    kv: &'a Kv,
    keys: Vec<Key>,
    options: LoadOptions,
    loader: F,
}

impl Kv {
    /// Gives the value or `None` for each key, in order. One call of `loader` loads all the missing
    /// keys.
    ///
    /// `loader` gives pairs of a key and its value, in any order. A key that `loader` leaves out gives
    /// `None`, and nothing is stored for it. Each key follows the rules of
    /// [`get_or_load`](Self::get_or_load). So `loader` is not asked for a key that another caller is
    /// loading. `loader` is called again only if such a caller gives up.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower::Layer;
    /// # use tower_ttl::{Kv, TtlLayer, store::Memory};
    /// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("a", "cached").await?;
    /// let values = kv.get_many_or_load(["a", "b", "c"], |missing| async move {
    ///     assert_eq!(missing, ["b", "c"]);
    ///     Ok([("b", "loaded")])
    /// });
    /// assert_eq!(values.await?, [Some("cached".into()), Some("loaded".into()), None]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The first error that [`get_or_load`](Self::get_or_load) would give for one of the keys.
    pub fn get_many_or_load<F, Fut, I, K, V>(
        &self,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
        loader: F,
    ) -> LoadMany<'_, F>
    where
        F: FnMut(Vec<Key>) -> Fut,
        Fut: Future<Output = Result<I, BoxError>>,
        I: IntoIterator<Item = (K, V)>,
        K: AsRef<[u8]>,
        V: Into<Bytes>,
    {
        let keys = keys.into_iter().map(Key::new).collect();
        LoadMany { kv: self, keys, options: LoadOptions::default(), loader }
    }
}

impl<F> LoadMany<'_, F> {
    load_options!(kv);
}

impl<'a, F, Fut, I, K, V> IntoFuture for LoadMany<'a, F>
where
    F: FnMut(Vec<Key>) -> Fut + Send + 'a,
    Fut: Future<Output = Result<I, BoxError>> + Send + 'a,
    I: IntoIterator<Item = (K, V)>,
    K: AsRef<[u8]>,
    V: Into<Bytes>,
{
    type Output = Result<Vec<Option<Bytes>>, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { kv, keys, options, mut loader } = self;
        let loader = move |missing| {
            let loading = loader(missing);
            async move {
                let pairs = loading.await.map_err(load_error)?.into_iter();
                Ok(pairs.map(|(key, value)| (Key::new(key), Ok((value.into(), None)))).collect())
            }
        };
        async move { kv.load_batch(&keys, &options, |_| Ok(()), loader).await?.into_iter().collect() }
            .boxed()
    }
}

impl<F> fmt::Debug for LoadMany<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadMany").field("keys", &self.keys.len()).finish_non_exhaustive()
    }
}
