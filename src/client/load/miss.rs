//! What follows a read that gave no usable value: one caller loads and stores, and the others wait.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use tokio::time::Instant;

use super::{
    cycles::{Wait, run_as},
    flights::{Flight, Loaded},
    options::{LoadOptions, report},
    timer::until,
};
use crate::{
    client::{Kv, get::read_value},
    protocol::{Cause, Error, Expiry, Guard, Key, Op, Request},
    sync::{Progress, detach},
    telemetry::Counter,
};

/// One caller's miss.
pub(in crate::client) struct Miss<'a> {
    pub(in crate::client) kv: &'a Kv,
    pub(in crate::client) key: Key,
    pub(in crate::client) options: LoadOptions,
    /// Why the caller's read failed, if it did.
    pub(in crate::client) read_error: Option<Error>,
    /// Fails for stored bytes that the caller cannot decode.
    pub(in crate::client) decodes: &'a (dyn Fn(&[u8]) -> Result<(), Error> + Sync),
}

impl Miss<'_> {
    /// Joins the key's flight. `load` gives the value, and the expiry to use if the options have none.
    pub(in crate::client) async fn load(
        self,
        load: impl Future<Output = Result<(Bytes, Option<Expiry>), Error>>,
    ) -> Result<Loaded, Error> {
        self.options.validate()?;
        self.read_error.iter().try_for_each(|error| self.options.tolerate(error))?;
        let deadline = self.options.deadline();
        let joining = self.kv.flights().join(&self.key);
        let _wait = Wait::begin(joining.flight.id)?;
        let leads = AtomicBool::new(false);
        let mut shared = pin!(joining.flight.result.get_or_try_init(|| {
            leads.store(true, Relaxed);
            self.lead(&joining.flight, deadline, load)
        }));
        let shared = match until(deadline, &mut shared).await {
            // The leader times only its loader, so that the waiters share that time-out rather
            // than take over one after another, and a slow write does not cost it the value.
            Err(_) if leads.load(Relaxed) => shared.await,
            waited => waited?,
        };
        let loaded = shared?.clone()?;
        loaded.unstored.iter().try_for_each(|error| self.options.check(error))?;
        Ok(loaded)
    }

    /// The inner result is for all of the flight's callers. The outer error is this caller's alone,
    /// and makes another take over.
    async fn lead(
        &self,
        flight: &Arc<Flight>,
        deadline: Option<Instant>,
        load: impl Future<Output = Result<(Bytes, Option<Expiry>), Error>>,
    ) -> Result<Result<Loaded, Error>, Error> {
        *flight.labels.lock() = self.options.labels();
        let mut guard = Guard::Absent;
        // An earlier load may have ended since the miss.
        if let Some(stored) = self.recheck().await? {
            match (self.decodes)(&stored) {
                Ok(()) => return Ok(Ok(Loaded { value: stored, unstored: None })),
                Err(error) => self.options.check(&error)?,
            }
            guard = Guard::equals(stored);
        }
        Ok(match until(deadline, run_as(flight.id, load)).await.flatten() {
            Ok((value, expiry)) => Ok(self.store(flight, value, expiry, guard).await),
            Err(error) => Err(error),
        })
    }

    /// Reads again, unless the store has just failed.
    async fn recheck(&self) -> Result<Option<Bytes>, Error> {
        let failed = self.read_error.as_ref().is_some_and(|e| !matches!(e, Error::Decode { .. }));
        if failed || self.skips_store() {
            return Ok(None);
        }
        let found = self.kv.read_uncounted(&self.key).await;
        found.or_else(|error| self.options.tolerate(&error).map(|()| None))
    }

    /// Stores a loaded value. If a write got in first, that write's value is the result.
    async fn store(
        &self,
        flight: &Arc<Flight>,
        value: Bytes,
        expiry: Option<Expiry>,
        guard: Guard,
    ) -> Loaded {
        if self.skips_store() {
            let skipped = Error::Unavailable(Cause::new("it keeps failing, and was not asked"));
            return Loaded { value, unstored: Some(skipped) };
        }
        let set = Op::Set { key: self.key.clone(), value: value.clone().into(), guard };
        let mut set =
            self.options.expiry.or(expiry).into_iter().fold(Request::from(set), Request::ttl);
        if self.options.labels.is_some() {
            set.extensions.set_labels(self.options.labels());
        }
        set.extensions.shorten_by(self.options.jitter * fastrand::f64());
        let winner = match self.write(set, Arc::clone(flight)).await {
            Ok(false) => self.kv.read_uncounted(&self.key).await,
            written => written.map(|_| None),
        };
        match winner {
            Ok(winner) => {
                let winner = winner.filter(|winner| (self.decodes)(winner).is_ok());
                Loaded { value: winner.unwrap_or(value), unstored: None }
            }
            Err(error) => {
                report(&error);
                Loaded { value, unstored: Some(error) }
            }
        }
    }

    async fn write(&self, set: Request, flight: Arc<Flight>) -> Result<bool, Error> {
        // The write outlives its callers, and so must what makes a delete wait for it.
        let (kv, key) = (self.kv.clone(), self.key.clone());
        let write = async move {
            let _joining = kv.flights().join(&key);
            let storing = &kv.flights().storing;
            let _lock = storing.lock(storing.hash(&key)).await?;
            if flight.is_overruled() {
                return Ok(false);
            }
            let answer = kv.vet_and_send(set).await;
            kv.breaker().record(&answer);
            answer?.into_committed()
        };
        detach(Progress::committed(), write).await
    }

    fn skips_store(&self) -> bool {
        !self.options.strict && self.kv.breaker().is_open()
    }
}

impl Kv {
    /// Whether a load should go straight to its loader, because the store keeps failing.
    #[inline]
    pub(in crate::client) fn skips_read(&self, key: &Key, options: &LoadOptions) -> bool {
        self.breaker().is_open() && !options.strict && !key.is_too_long() && self.still_fails(key)
    }

    #[cold]
    fn still_fails(&self, key: &Key) -> bool {
        let (kv, key) = (self.clone(), key.clone());
        self.breaker().probe(async move { kv.read_uncounted(&key).await.is_ok() });
        // A store that answers at once has closed the breaker by now.
        let open = self.breaker().is_open();
        Counter::LoadStoreSkips.add(open.into());
        open
    }

    /// A read that the metrics leave out, since a load counts as one read.
    async fn read_uncounted(&self, key: &Key) -> Result<Option<Bytes>, Error> {
        let mut get = Request::get(key);
        get.extensions.mark_observed();
        let found = read_value(self.dispatch(get)).await;
        self.breaker().record(&found);
        found
    }
}
