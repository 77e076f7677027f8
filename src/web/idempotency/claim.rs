//! The right to run a key's handler: taking it, keeping it, and ending it with the outcome.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::{Either, select};
use http::StatusCode;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::{
    record::{Record, State},
    settings::Settings,
};
use crate::{
    protocol::{Error, Key},
    web::{authority, digest::Digest, problem::Problem},
};

const RECORDS: &str = "idempotency";
const HEARTBEATS: &str = "idempotency-heartbeat";
const BEATS_PER_LEASE: u32 = 3;
/// Each further round needs another request to change the record at just that moment.
const MAX_ROUNDS: usize = 8;

pub(super) struct Claim {
    settings: Arc<Settings>,
    key: Key,
    pub(super) fingerprint: String,
    heartbeat: Key,
    /// The stored record while the handler runs. It names this attempt, so no other claim equals it.
    running: Bytes,
    /// The time from one heartbeat to the next.
    pub(super) period: Duration,
}

impl Claim {
    /// A claim that is yet to be [acquired](Self::acquire).
    pub(super) fn new(
        settings: Arc<Settings>,
        scoped_key: Digest,
        fingerprint: Digest,
    ) -> Result<Self, Error> {
        let (attempt, fingerprint) = (Uuid::new_v4().simple().to_string(), fingerprint.to_string());
        let heartbeat = heartbeat_key(&attempt);
        let running = Record::new(&fingerprint, State::Running { attempt }).encode()?;
        let (key, period) = (scoped_key.key(RECORDS), Duration::ZERO);
        Ok(Self { settings, key, fingerprint, heartbeat, running, period })
    }

    /// Gives `None` if the key is now this request's, and otherwise the earlier request's record.
    pub(super) async fn acquire(&mut self) -> Result<Option<Record>, Problem> {
        let mut without_heartbeat = None;
        for _ in 0..MAX_ROUNDS {
            let stored = authority::get(&self.settings.kv, self.key.clone()).await?;
            if let Some(stored) = &stored {
                // A `Retry` around the store repeated our write, and so reported it as refused.
                if *stored == self.running {
                    return Ok(None);
                }
                let mut record = Record::decode(stored)?;
                if record.fingerprint != self.fingerprint {
                    let detail = "this Idempotency-Key was used for another request";
                    return Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail));
                }
                if without_heartbeat.as_ref() == Some(stored) {
                    record.state = State::Unknown;
                } else if let State::Running { attempt } = &record.state
                    && self.settings.kv.ttl(heartbeat_key(attempt)).await?.is_none()
                {
                    // The handler may have finished since the record was read, so read it again.
                    without_heartbeat = Some(stored.clone());
                    continue;
                }
                if !(self.settings.rerun_unknown && matches!(record.state, State::Unknown)) {
                    return Ok(Some(record));
                }
            }
            if self.write_over(stored).await? {
                return Ok(None);
            }
        }
        Err(Error::Busy.into())
    }

    async fn write_over(&mut self, stored: Option<Bytes>) -> Result<bool, Error> {
        let Settings { kv, lease, retention, .. } = &*self.settings;
        // The heartbeat comes first, so that no duplicate finds the claim without one. An increment
        // also tells how long the store gave it, which a `max_ttl` may have cut.
        let granted = kv.increment(&self.heartbeat, 1).ttl(*lease).await?.remaining().left();
        self.period = granted.unwrap_or(*lease).min(*retention) / BEATS_PER_LEASE;
        let set = kv.set(&self.key, self.running.clone()).ttl(*retention);
        let written = match stored {
            Some(stored) => set.if_equals(stored).await,
            None => set.if_absent().await,
        };
        if written.as_ref().is_err_and(|error| !error.changed_nothing()) {
            self.release().await;
        }
        written
    }

    /// Frees the key of a handler that did not run.
    pub(super) async fn release(&self) {
        let delete = self.settings.kv.delete(&self.key).if_equals(self.running.clone());
        if let Err(error) = delete.await {
            tracing::warn!(%error, "an unused idempotency key was not freed");
        }
    }

    /// Keeps the claim and its heartbeat alive until `work` is done.
    pub(super) async fn hold_during<T>(&self, work: impl Future<Output = T>) -> T {
        match select(pin!(work), pin!(self.keep_beating())).await {
            Either::Left((done, _)) => done,
        }
    }

    async fn keep_beating(&self) -> Infallible {
        loop {
            sleep(self.period).await;
            // One call that hangs must not stop the later ones.
            let beat = timeout(self.period, self.beat()).await;
            if let Err(error) = beat.unwrap_or(Err(Error::Timeout)) {
                tracing::warn!(%error, "an idempotency claim was not renewed");
            }
        }
    }

    async fn beat(&self) -> Result<(), Error> {
        let Settings { kv, lease, retention, .. } = &*self.settings;
        kv.expire(&self.key, *retention).if_equals(self.running.clone()).await?;
        // A write that may add an entry would wait for a sweeper that is behind.
        if !kv.expire(&self.heartbeat, *lease).await? {
            kv.set(&self.heartbeat, "1").ttl(*lease).await?;
        }
        Ok(())
    }

    /// Stores the outcome, unless a later attempt has the key.
    pub(super) async fn finish(&self, outcome: &Record) -> Result<(), Error> {
        let Settings { kv, retention, .. } = &*self.settings;
        let outcome = outcome.encode()?;
        let set = || kv.set(&self.key, outcome.clone()).ttl(*retention);
        if !set().if_equals(self.running.clone()).await? {
            // The claim has expired in an outage, or the store has lost it.
            set().if_absent().await?;
        }
        Ok(())
    }

    /// Call it just after [`finish`](Self::finish).
    pub(super) async fn warn_of_cut_retention(&self) {
        let Settings { kv, retention, retention_check, .. } = &*self.settings;
        if !retention_check.is_completed()
            && let Ok(Some(remaining)) = kv.ttl(&self.key).await
        {
            retention_check.call_once(|| {
                if let Some(kept) = remaining.left().filter(|&kept| kept < *retention / 10 * 9) {
                    tracing::warn!(
                        ?kept,
                        "the store's `max_ttl` shortens the life of idempotency keys"
                    );
                }
            });
        }
    }
}

fn heartbeat_key(attempt: &str) -> Key {
    Digest::of(&[attempt.as_bytes()]).key(HEARTBEATS)
}
