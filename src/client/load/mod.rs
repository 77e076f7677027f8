//! Read-through loading.

mod breaker;
mod cycles;
mod flights;
mod miss;
mod options;
mod timer;

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tower::BoxError;

pub(super) use self::{breaker::Breaker, flights::Flights, miss::Miss, options::LoadOptions};
use super::{Get, Kv};
use crate::protocol::{Cause, Error, Expiry};

/// The future of [`Kv::get_or_load`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Load<'a, F> {
    options: LoadOptions,
    get: Get<'a>,
    /// Whether `get` has been sent.
    reading: bool,
    loader: Option<F>,
    miss: Option<BoxFuture<'a, Result<Bytes, Error>>>,
}

impl<F> Load<'_, F> {
    /// Sets the expiry of a loaded value, in place of the layer's default.
    pub fn ttl(mut self, expiry: impl Into<Expiry>) -> Self {
        self.options.expiry = Some(expiry.into());
        self
    }

    /// Gives a loaded value a tag, as [`Set::tag`](super::Set::tag) does. A
    /// [`delete_tagged`](Kv::delete_tagged) during the load keeps the value from being stored.
    pub fn tag(mut self, tag: impl AsRef<[u8]>) -> Self {
        self.options.add_tag(tag.as_ref());
        self
    }

    /// Shortens a relative TTL at random, by up to `share` of it, so that values that were loaded
    /// together do not all end together. `share` is at least 0 and below 1.
    pub fn jitter(mut self, share: f64) -> Self {
        self.options.jitter = share;
        self
    }

    /// Gives the store's error, where a load would go on without the store. Use it when the source
    /// cannot bear the traffic that the store keeps from it.
    pub fn strict(mut self) -> Self {
        self.options.strict = true;
        self
    }

    /// Waits for a loader, this caller's or another's, for at most `limit` after the miss, and then
    /// gives [`Error::Timeout`]. This caller's loader is then dropped, and all who wait for it get
    /// that error too. By default there is no limit.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.options.timeout = Some(limit);
        self
    }
}

impl Kv {
    /// The live value, or else what `loader` gives, which is then stored.
    ///
    /// However many callers wait on this `Kv` and its clones, one loads. If it is dropped or panics,
    /// another takes over. If it fails, all of them get [`Error::Load`] and nothing is stored. A
    /// write during the load wins over it, and so does a delete through this `Kv` or its clones.
    /// A delete elsewhere leaves no trace to find, so the loaded value then stays for its TTL.
    ///
    /// If the store fails or refuses the value, the callers still get what was loaded, unless they
    /// are [`strict`](Load::strict). After three failures in a row they stop waiting for the store,
    /// until it answers a read in the background.
    ///
    /// # Errors
    ///
    /// - [`Error::Load`], with the loader's own error.
    /// - [`Error::LoadCycle`] inside a loader that would wait for itself, also through other keys. A
    ///   wait in a task that the loader spawns is not seen: only a time-out ends that.
    /// - [`Error::Timeout`] after the [`timeout`](Load::timeout).
    /// - Those of a call that can never work: a key that is too long, a bad option, a closed store,
    ///   or a TTL that nothing would enforce.
    ///
    /// # Example
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower::Layer;
    /// # use tower_ttl::{Error, Kv, TtlLayer, store::Memory};
    /// # #[tokio::main] async fn main() {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// let page = kv.get_or_load("page", || async { Ok(tokio::fs::read("/no/such/file").await?) }).await;
    /// let Err(Error::Load(cause)) = page else { panic!() };
    /// assert!(cause.downcast_ref::<std::io::Error>().is_some());
    /// # }
    /// ```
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
            miss: None,
        }
    }
}

pub(super) fn load_error(error: BoxError) -> Error {
    Error::Load(Cause::new(error))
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
                kv.breaker().record(&found);
                match found {
                    Ok(Some(value)) => return Poll::Ready(Ok(value)),
                    missed => read_error = missed.err(),
                }
            }
            let (key, options) = (self.get.key.clone(), std::mem::take(&mut self.options));
            let miss = Miss { kv, key, options, read_error, decodes: &|_| Ok(()) };
            self.miss = self.loader.take().map(|loader| {
                let load = async { Ok((loader().await.map_err(load_error)?.into(), None)) };
                miss.load(load).map_ok(|loaded| loaded.value).boxed()
            });
        }
        self.miss.as_mut().map_or(Poll::Pending, |miss| miss.poll_unpin(cx))
    }
}

impl<F> fmt::Debug for Load<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Load").finish_non_exhaustive()
    }
}
