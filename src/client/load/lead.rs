//! The work of the one caller that leads a flight: claim the key, run the loader, store its value.

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::{Instant, sleep};

use super::{
    claim::{Claim, Seen},
    cycles::{self, Id},
    flights::{Flight, FlightOutcome, Loaded},
    options::{LoadOptions, report},
    record::Phase,
    timer::until,
    write::Write,
};
use crate::{
    client::Kv,
    protocol::{Cause, Error, Expiry, Guard, Key, Limit, Op, Request},
    sync::{Progress, detach},
    telemetry::Counter,
};

/// The shortest and the longest pause between polls of another instance's load.
const PAUSES: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(100));
/// A loader waits only this long for another instance, which may be waiting for it in turn.
const NESTED_PATIENCE: Duration = Duration::from_secs(10);

/// What a loader gives: the value, and the expiry to use if the options have none.
pub(in crate::client) type Fetched = (Bytes, Option<Expiry>);

/// One caller's miss.
pub(in crate::client) struct Miss<'a> {
    pub(in crate::client) kv: &'a Kv,
    pub(in crate::client) key: Key,
    pub(in crate::client) options: LoadOptions,
    /// Why the caller's read failed, if it did.
    pub(in crate::client) read_error: Option<Error>,
    /// Fails for stored bytes that the caller cannot decode.
    pub(in crate::client) decodes: &'a (dyn Fn(&[u8]) -> Result<(), Error> + Sync),
    /// For a refresh: a live value is replaced if it has no more than this left.
    pub(in crate::client) refresh_below: Option<Duration>,
    /// For a key of a batch: called when another caller turns out to be loading the key.
    pub(in crate::client) on_wait: Option<&'a (dyn Fn() + Sync)>,
}

/// How a load may store its value.
struct Turn {
    guard: Guard,
    /// `None` where no records are kept. An error keeps the value out of a shared store.
    claim: Result<Option<Claim>, Error>,
}

impl<'a> Miss<'a> {
    pub(in crate::client) fn new(kv: &'a Kv, key: Key, options: LoadOptions) -> Self {
        let decodes = &|_: &[u8]| Ok(());
        Self { kv, key, options, read_error: None, decodes, refresh_below: None, on_wait: None }
    }

    /// Leads the flight, and gives the result that all its callers share. An error is only this
    /// caller's, and another caller then takes over.
    pub(super) async fn lead(
        &self,
        flight: &Arc<Flight>,
        deadline: Option<Instant>,
        load: impl Future<Output = Result<Fetched, Error>>,
    ) -> Result<FlightOutcome, Error> {
        *flight.labels.lock() = self.options.labels();
        let turn = match self.await_turn(deadline).await? {
            ControlFlow::Continue(turn) => turn,
            ControlFlow::Break(result) => {
                let result = result.map(|value| Loaded { value, unstored: None });
                return Ok(FlightOutcome { result, began: Id::default(), overruled: false });
            }
        };
        let began = Id::default();
        Counter::Loads.add(1);
        let (result, overruled) =
            match until(deadline, cycles::run_as([flight.id].into(), load)).await.flatten() {
                Ok(fetched) => {
                    let (loaded, overruled) = self.store(flight, fetched, turn).await;
                    (Ok(loaded), overruled)
                }
                Err(error) => {
                    let is_absent = matches!(error, Error::KeyNotFound { .. });
                    Counter::LoadFailures.add((!is_absent).into());
                    let ended = match &turn.claim {
                        Ok(Some(claim)) if is_absent => claim.end_without_value().await,
                        Ok(Some(claim)) => claim.fail().await,
                        Ok(None) | Err(_) => Ok(true),
                    };
                    (Err(error), is_absent && matches!(ended, Ok(false)))
                }
            };
        // Callers that arrived after a write through this `Kv` are in a newer flight already.
        Ok(FlightOutcome { result, began, overruled: overruled && !flight.is_overruled() })
    }

    /// Waits until this instance may load, or breaks with a result that makes the load needless.
    async fn await_turn(
        &self,
        deadline: Option<Instant>,
    ) -> Result<ControlFlow<Result<Bytes, Error>, Turn>, Error> {
        let mut guard = Guard::Absent;
        let failure = self.read_error.clone().filter(|error| !is_unusable_value(error));
        let claim = match failure.or_else(|| self.skips_store().then(skipped)) {
            Some(error) => Err(error),
            None => match self.contend(deadline, &mut guard).await {
                Ok(ControlFlow::Break(result)) => return Ok(ControlFlow::Break(result)),
                Ok(ControlFlow::Continue(claim)) => Ok(claim),
                Err(error) => {
                    self.kv.breaker().record::<()>(&Err(error.clone()));
                    self.options.tolerate(&error)?;
                    Err(error)
                }
            },
        };
        let claim = match claim {
            Err(error) if self.kv.is_shared() => Err(error),
            claim => Ok(claim.ok().flatten()),
        };
        Ok(ControlFlow::Continue(Turn { guard, claim }))
    }

    /// The record is read before the value. So a load that ends in between changes the record, and
    /// makes the claim fail.
    async fn contend(
        &self,
        deadline: Option<Instant>,
        guard: &mut Guard,
    ) -> Result<ControlFlow<Result<Bytes, Error>, Option<Claim>>, Error> {
        let mut record_key = self.kv.record_place().await?.map(|place| place.key_for(&self.key));
        let (start, mut pause, mut seen) = (Instant::now(), PAUSES.0, None::<Seen>);
        // With no record, no load has ended since the caller's miss.
        let mut rechecks =
            record_key.is_none() || self.read_error.is_some() || self.refresh_below.is_some();
        loop {
            if std::mem::replace(&mut rechecks, true) {
                match self.recheck().await? {
                    ControlFlow::Break(value) => return Ok(ControlFlow::Break(Ok(value))),
                    ControlFlow::Continue(replacing) => *guard = replacing,
                }
            }
            let Some(key) = &record_key else { return Ok(ControlFlow::Continue(None)) };
            let is_patient = !cycles::is_nested() || start.elapsed() < NESTED_PATIENCE;
            match seen.as_ref().map(|seen| (seen.phase(), seen)) {
                Some((Phase::Loading, _)) if is_patient => {
                    self.on_wait.iter().for_each(|on_wait| on_wait());
                    if let Err(timeout) = until(deadline, sleep(pause)).await {
                        return Ok(ControlFlow::Break(Err(timeout)));
                    }
                    pause = PAUSES.1.min(pause * 2);
                }
                Some((Phase::Failed, seen)) if self.would_serve_stale(seen) => {
                    let error = Error::Load(Cause::new("the source failed a moment ago"));
                    return Ok(ControlFlow::Break(Err(error)));
                }
                _ => match Claim::take(self.kv, key, self.options.labels(), seen.as_ref()).await {
                    Ok(None) => {}
                    Err(Error::TooLarge { limit: Limit::Key, .. }) => {
                        record_key = None;
                        continue;
                    }
                    claim => return claim.map(ControlFlow::Continue),
                },
            }
            seen = Seen::read(self.kv, key).await?;
        }
    }

    fn would_serve_stale(&self, seen: &Seen) -> bool {
        let value = self.options.stale_for.and_then(|grace| seen.stale_value(grace));
        value.is_some_and(|value| (self.decodes)(value).is_ok())
    }

    /// Breaks with the stored value if it is usable. Otherwise gives the guard for replacing it.
    async fn recheck(&self) -> Result<ControlFlow<Bytes, Guard>, Error> {
        let stored = match self.kv.read_internal(&self.key).await {
            Ok(Some(stored)) => stored,
            Ok(None) => return Ok(ControlFlow::Continue(Guard::Absent)),
            // No guard can match a value that cannot be read, so it is deleted before the source is
            // asked.
            Err(error @ Error::Damaged { .. }) => {
                self.options.check(&error)?;
                self.kv.send_internal(Request::delete(self.key.clone())).await?;
                return Ok(ControlFlow::Continue(Guard::Absent));
            }
            Err(error) => return Err(error),
        };
        let will_do = match ((self.decodes)(&stored), self.refresh_below) {
            (Err(error), _) => self.options.check(&error).map(|()| false)?,
            (Ok(()), Some(low)) => self.kv.left_above(&self.key, low).await?.is_some(),
            (Ok(()), None) => true,
        };
        Ok(if will_do {
            ControlFlow::Break(stored)
        } else {
            ControlFlow::Continue(Guard::equals(stored))
        })
    }

    /// Stores a loaded value. If a write got in first, that write's value is the result. Also gives
    /// whether it was overruled with no value to take its place.
    async fn store(&self, flight: &Arc<Flight>, fetched: Fetched, turn: Turn) -> (Loaded, bool) {
        let (value, expiry) = fetched;
        let claim = match turn.claim {
            Ok(_) if self.skips_store() => Err(skipped()),
            claim => claim,
        };
        let claim = match claim {
            Ok(claim) => claim,
            Err(error) => return (Loaded { value, unstored: Some(error) }, false),
        };
        let set = Op::Set { key: self.key.clone(), value: value.clone().into(), guard: turn.guard };
        let mut set =
            self.options.expiry.or(expiry).into_iter().fold(Request::from(set), Request::ttl);
        if self.options.labels.is_some() {
            set.extensions.set_labels(self.options.labels());
        }
        set.extensions.shorten_by(self.options.jitter * fastrand::f64());
        let write = Write {
            kv: self.kv.clone(),
            key: self.key.clone(),
            flight: Arc::clone(flight),
            claim,
            stale: self.options.stale_for.map(|grace| (value.clone(), grace)),
        };
        // The write outlives its callers, so it must own the lock that makes a delete wait for it.
        let winner = match detach(Progress::committed(), write.send(set)).await {
            Ok(true) => return (Loaded { value, unstored: None }, false),
            Ok(false) => self.kv.read_internal(&self.key).await,
            Err(error) => Err(error),
        };
        match winner.map(|winner| winner.filter(|winner| (self.decodes)(winner).is_ok())) {
            Ok(Some(value)) => (Loaded { value, unstored: None }, false),
            Ok(None) => (Loaded { value, unstored: None }, true),
            Err(error) => {
                report(&error);
                (Loaded { value, unstored: Some(error) }, false)
            }
        }
    }

    pub(super) fn skips_store(&self) -> bool {
        !self.options.strict && self.kv.breaker().is_open()
    }
}

fn skipped() -> Error {
    Error::Unavailable(Cause::new("it keeps failing, and was not asked"))
}

fn is_unusable_value(error: &Error) -> bool {
    matches!(error, Error::Decode { .. } | Error::Damaged { .. })
}
