//! Storing a loaded value, unless a write has overruled its load.

use std::{mem, sync::Arc, time::Duration};

use bytes::Bytes;

use super::{claim::Claim, flights::Flight, options::report};
use crate::{
    client::Kv,
    protocol::{Error, Guard, Key, Request, Response},
};

pub(super) struct Write {
    pub(super) kv: Kv,
    pub(super) key: Key,
    pub(super) flight: Arc<Flight>,
    pub(super) claim: Option<Claim>,
    /// The value, and for how long it is to be kept past its deadline.
    pub(super) stale: Option<(Bytes, Duration)>,
}

impl Write {
    /// Gives whether `set` stored the value. Run it [detached](crate::sync::detach).
    pub(super) async fn send(self, mut set: Request) -> Result<bool, Error> {
        let flights = self.kv.flights();
        let _joining = flights.join(&self.key);
        let _lock = flights.storing.lock(self.key.hash_code()).await?;
        if self.flight.is_overruled() {
            return Ok(false);
        }
        let mut stored = self.try_once(&set).await?;
        // The value that was to be replaced may have expired during the load.
        let guard = set.op.guard_mut().map(|guard| mem::replace(guard, Guard::Absent));
        if !stored && guard != Some(Guard::Absent) {
            stored = self.try_once(&set).await?;
        }
        if let (true, Some(claim), Some((value, grace))) = (stored, &self.claim, &self.stale) {
            claim.keep(&self.key, value.clone(), *grace).await.unwrap_or_else(|it| report(&it));
        }
        Ok(stored)
    }

    async fn try_once(&self, set: &Request) -> Result<bool, Error> {
        let stored = match (&self.claim, set.try_clone()) {
            (Some(claim), _) => claim.store(set).await,
            (None, Some(set)) => {
                self.kv.check_and_send(set).await.and_then(Response::into_committed)
            }
            (None, None) => Ok(false),
        };
        self.kv.breaker().record(&stored);
        stored
    }
}
