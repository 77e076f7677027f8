//! What follows a read that gave no usable value: one caller leads the load, and the others wait.

use std::{
    pin::{Pin, pin},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::future::poll_immediate;
use tokio::{task::coop::unconstrained, time::Instant};

use super::{
    claim::Seen,
    cycles::{Id, Wait},
    flights::{FlightOutcome, Loaded},
    lead::{Fetched, Miss},
    timer::until,
};
use crate::{protocol::Error, telemetry::Counter};

impl Miss<'_> {
    /// Joins the key's flight. `load` runs only if this caller comes to lead it.
    pub(in crate::client) async fn load(
        self,
        load: impl Future<Output = Result<Fetched, Error>>,
    ) -> Result<Loaded, Error> {
        self.options.validate()?;
        self.read_error.iter().try_for_each(|error| self.options.tolerate(error))?;
        let (deadline, arrived, mut load) = (self.options.deadline(), Id::default(), pin!(load));
        let result = loop {
            match self.join_flight(deadline, load.as_mut()).await {
                Ok((outcome, false)) if !self.can_use(&outcome, arrived) => {}
                ended => break ended.and_then(|(outcome, _)| outcome.result),
            }
        };
        let loaded = match result {
            Err(error @ (Error::Load(_) | Error::Timeout)) => self.stale_answer(error).await?,
            result => result?,
        };
        loaded.unstored.iter().try_for_each(|error| self.options.check(error))?;
        Ok(loaded)
    }

    /// Gives how the flight ended, and whether this caller led it.
    async fn join_flight(
        &self,
        deadline: Option<Instant>,
        load: Pin<&mut impl Future<Output = Result<Fetched, Error>>>,
    ) -> Result<(FlightOutcome, bool), Error> {
        let joining = self.kv.flights().join(&self.key);
        let _wait = Wait::begin(joining.flight.id)?;
        let leads = AtomicBool::new(false);
        let mut shared = pin!(joining.flight.outcome.get_or_try_init(|| {
            leads.store(true, Relaxed);
            self.lead(&joining.flight, deadline, load)
        }));
        if let Some(on_wait) = self.on_wait {
            // With tokio's budget used up, the first poll would be pending even for the leader.
            match poll_immediate(unconstrained(&mut shared)).await {
                Some(outcome) => return Ok((outcome?.clone(), leads.load(Relaxed))),
                None if leads.load(Relaxed) => {}
                None => on_wait(),
            }
        }
        let outcome = match until(deadline, &mut shared).await {
            // The leader times only its loader, so that the waiters share that time-out rather
            // than take over one after another, and a slow write does not cost it the value.
            Err(_) if leads.load(Relaxed) => shared.await,
            waited => waited?,
        };
        Ok((outcome?.clone(), leads.load(Relaxed)))
    }

    /// Whether another caller's load answers this one, which `arrived` at that point.
    fn can_use(&self, outcome: &FlightOutcome, arrived: Id) -> bool {
        let is_batch = self.on_wait.is_some();
        match outcome.result {
            // This call may have begun after the delete that overruled that load.
            _ if outcome.overruled && arrived > outcome.began => false,
            Err(Error::KeyNotFound { .. }) => is_batch,
            Err(Error::Encode { .. }) => !is_batch,
            _ => true,
        }
    }

    /// The last loaded value in place of `error`, if the options allow it and it is still kept.
    async fn stale_answer(&self, error: Error) -> Result<Loaded, Error> {
        let grace = self.options.stale_for.filter(|_| self.refresh_below.is_none());
        let Some(grace) = grace.filter(|_| !self.skips_store()) else { return Err(error) };
        let Ok(Some(place)) = self.kv.record_place().await else { return Err(error) };
        let seen = Seen::read(self.kv, &place.key_for(&self.key)).await.ok().flatten();
        let value = seen.as_ref().and_then(|seen| seen.stale_value(grace));
        let Some(value) = value.filter(|value| (self.decodes)(value).is_ok()) else {
            return Err(error);
        };
        tracing::warn!(%error, "a stale value is served");
        Counter::StaleAnswers.add(1);
        Ok(Loaded { value: value.clone(), unstored: None })
    }
}
