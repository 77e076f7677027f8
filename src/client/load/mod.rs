//! Read-through loading.
//!
//! A miss joins its key's flight (`miss`, `flights`), which one caller leads (`lead`, `write`). On a
//! shared store the leader first claims the key's record (`claim`, `record`), and whoever removes a
//! value ends that record (`overrule`).

mod batch;
mod breaker;
mod claim;
mod cycles;
mod flights;
mod internal;
mod lead;
mod many;
mod miss;
mod options;
mod overrule;
mod place;
mod record;
mod refresh;
mod refresh_pauses;
mod timer;
mod write;

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tower::BoxError;

pub use self::many::LoadMany;
#[cfg(any(test, fuzzing))]
pub(crate) use self::record::fuzz;
pub(super) use self::{
    breaker::Breaker,
    flights::Flights,
    lead::{Fetched, Miss},
    options::{LoadOptions, load_error, load_options},
    record::Records,
    refresh_pauses::Refreshes,
};
use super::{Get, Kv};
use crate::protocol::{Error, Expiry, Key};

/// Starts a refresh after a hit. This is a function pointer, so that only `refresh_ahead` demands a
/// `'static` loader.
type Refresh<F> = fn(&Kv, &Key, &LoadOptions, F) -> Result<(), Error>;

/// The future of [`Kv::get_or_load`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Load<'a, F> {
    options: LoadOptions,
    get: Get<'a>,
    /// Whether `get` has been sent.
    reading: bool,
    loader: Option<F>,
    refresh: Option<Refresh<F>>,
    miss: Option<BoxFuture<'a, Result<Bytes, Error>>>,
}

impl<F> Load<'_, F> {
    load_options!(get.kv);

    /// Lets a hit past `share` of the TTL start one load in the background, for which no caller
    /// waits. `share` is above 0 and below 1. The loader outlives the call, so it must own its data.
    ///
    /// It applies to a relative TTL. If the load fails, the value stays until its deadline, and a
    /// hit after a second tries again.
    pub fn refresh_ahead<Fut, V>(mut self, share: f64) -> Self
    where
        F: FnOnce() -> Fut + Send + 'static,
        Fut: Future<Output = Result<V, BoxError>> + Send + 'static,
        V: Into<Bytes> + 'static,
    {
        self.options.refresh_after = Some(share);
        self.refresh = Some(|kv, key, options, loader| {
            let owned = (kv.clone(), key.clone(), options.clone());
            kv.refresh_if_due(key, options, None, move |low| async move {
                let (kv, key, options) = owned;
                let miss = Miss { refresh_below: Some(low), ..Miss::new(&kv, key, options) };
                miss.load(fetch(loader)).await.map(drop)
            })
        });
        self
    }
}

impl Kv {
    /// Gives the live value. On a miss, it calls `loader`, and stores and gives the result.
    ///
    /// Of the callers on this `Kv` and its clones, only one loads. On a shared store, one caller loads
    /// for all instances. If that caller is dropped, panics or dies, another caller takes over.
    ///
    /// A write or a delete during the load wins over the load. On a store that is not shared, the
    /// delete must go through this `Kv` or its clones.
    ///
    /// If the store fails or refuses the value, the callers still get the loaded value, unless they are
    /// [`strict`](Load::strict). After three failures in a row, callers stop waiting for the store,
    /// until it answers a read in the background. The [manual](crate::manual::caching) has the rules.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// let page = kv.get_or_load("page", || async { Ok("from the database") }).await?;
    /// assert_eq!(page, "from the database");
    ///
    /// let file = kv.get_or_load("file", || async { Ok(std::fs::read("/no/such/file")?) }).await;
    /// let Err(Error::Load(cause)) = file else { panic!("the loader fails") };
    /// assert!(cause.downcast_ref::<std::io::Error>().is_some());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Load`], with the loader's own error. Every caller that waits in this instance gets
    ///   it, and nothing is stored.
    /// - [`Error::LoadCycle`] inside a loader that would wait for itself, directly or through other
    ///   keys. The check cannot see a wait in a task that the loader spawns. Only a time-out ends such
    ///   a wait.
    /// - [`Error::Timeout`] after the [`timeout`](Load::timeout).
    /// - The error of a call that can never work: a key that is too long, a bad option, a closed store,
    ///   or a TTL that nothing would enforce.
    #[inline]
    pub fn get_or_load<F, Fut, V>(&self, key: impl AsRef<[u8]>, loader: F) -> Load<'_, F>
    where
        F: FnOnce() -> Fut,
        Fut: Future<Output = Result<V, BoxError>>,
        V: Into<Bytes>,
    {
        let get = self.get(key);
        Load {
            options: LoadOptions::default(),
            get,
            reading: false,
            loader: Some(loader),
            refresh: None,
            miss: None,
        }
    }
}

async fn fetch<Fut, V>(loader: impl FnOnce() -> Fut) -> Result<Fetched, Error>
where
    Fut: Future<Output = Result<V, BoxError>>,
    V: Into<Bytes>,
{
    Ok((loader().await.map_err(load_error)?.into(), None))
}

impl<F> Unpin for Load<'_, F> {}

impl<'a, F, Fut, V> Future for Load<'a, F>
where
    F: FnOnce() -> Fut + Send + 'a,
    Fut: Future<Output = Result<V, BoxError>> + Send + 'a,
    V: Into<Bytes>,
{
    type Output = Result<Bytes, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.miss.is_none() {
            let (kv, mut read_error) = (self.get.kv, None);
            if self.reading || !kv.skips_read(&self.get.key, &self.options) {
                self.reading = true;
                let found = ready!(self.get.poll_unpin(cx));
                kv.breaker().record_read(&found);
                match found {
                    Ok(Some(value)) => {
                        if let Some(refresh) = self.refresh
                            && let Some(loader) = self.loader.take()
                        {
                            refresh(kv, &self.get.key, &self.options, loader)?;
                        }
                        return Poll::Ready(Ok(value));
                    }
                    missed => read_error = missed.err(),
                }
            }
            let (key, options) = (self.get.key.clone(), std::mem::take(&mut self.options));
            let miss = Miss { read_error, ..Miss::new(kv, key, options) };
            self.miss = self
                .loader
                .take()
                .map(|loader| async { Ok(miss.load(fetch(loader)).await?.value) }.boxed());
        }
        self.miss.as_mut().map_or(Poll::Pending, |miss| miss.poll_unpin(cx))
    }
}

impl<F> fmt::Debug for Load<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Load").finish_non_exhaustive()
    }
}
