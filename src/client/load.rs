//! Read-through loading.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tower::BoxError;

use super::{Get, Kv, flights::Flight, get::read_value};
use crate::{
    protocol::{Cause, Error, Expiry, Guard, Key, Op, Request},
    sync::{Progress, detach},
};

/// How a loaded value is stored.
#[derive(Clone, Copy, Default)]
pub(super) struct LoadOptions {
    pub(super) expiry: Option<Expiry>,
    pub(super) jitter: f64,
}

/// The future of [`Kv::get_or_load`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Load<'a, F> {
    options: LoadOptions,
    get: Get<'a>,
    loader: Option<F>,
    miss: Option<BoxFuture<'a, Result<Bytes, Error>>>,
}

impl<F> Load<'_, F> {
    /// Sets the expiry of a loaded value, in place of the layer's default.
    pub fn ttl(mut self, expiry: impl Into<Expiry>) -> Self {
        self.options.expiry = Some(expiry.into());
        self
    }

    /// Shortens a relative TTL at random, by up to `share` of it, so that values that were loaded
    /// together do not all end together. `share` is at least 0 and below 1.
    pub fn jitter(mut self, share: f64) -> Self {
        self.options.jitter = share;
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
        Load { options: LoadOptions::default(), get, loader: Some(loader), miss: None }
    }

    /// After a miss. `load` gives the value, and the expiry to use if `options` has none.
    pub(super) async fn load_once(
        &self,
        key: Key,
        options: LoadOptions,
        load: impl Future<Output = Result<(Bytes, Option<Expiry>), Error>>,
    ) -> Result<Bytes, Error> {
        if !(0.0..1.0).contains(&options.jitter) {
            return Err(Error::invalid_setting(
                "jitter is a share of the TTL, at least 0 and below 1",
            ));
        }
        let seat = self.flights().join(&key);
        let lead = || async {
            // An earlier load may have ended since the miss.
            if let Some(value) = self.get_again(&key).await? {
                return Ok(value);
            }
            let (value, expiry) = load.await?;
            let set =
                Op::Set { key: key.clone(), value: value.clone().into(), guard: Guard::Absent };
            let mut set =
                options.expiry.or(expiry).into_iter().fold(Request::from(set), Request::ttl);
            set.extensions.shorten_by(options.jitter * fastrand::f64());
            if self.store_loaded(key.clone(), set, Arc::clone(&seat.flight)).await? {
                return Ok(value);
            }
            Ok(self.get_again(&key).await?.unwrap_or(value))
        };
        seat.flight.result.get_or_init(lead).await.clone()
    }

    /// A read that the metrics leave out, since the caller's miss has been counted.
    async fn get_again(&self, key: &Key) -> Result<Option<Bytes>, Error> {
        let mut get = Request::get(key);
        get.extensions.mark_observed();
        read_value(self.dispatch(get)).await
    }

    async fn store_loaded(
        &self,
        key: Key,
        set: Request,
        flight: Arc<Flight>,
    ) -> Result<bool, Error> {
        // The write outlives its callers, and so must what makes a delete wait for it.
        let kv = self.clone();
        let store = async move {
            let _seat = kv.flights().join(&key);
            let storing = &kv.flights().storing;
            let _lock = storing.lock(storing.hash(&key)).await?;
            Ok(!flight.is_overruled() && kv.vet_and_send(set).await?.into_committed()?)
        };
        detach(Progress::committed(), store).await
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
            if let Some(value) = ready!(self.get.poll_unpin(cx))? {
                return Poll::Ready(Ok(value));
            }
            let (kv, key, options) = (self.get.kv, self.get.key.clone(), self.options);
            self.miss = self.loader.take().map(|loader| {
                let load = async { Ok((loader().await.map_err(load_error)?.into(), None)) };
                kv.load_once(key, options, load).boxed()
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
