//! The task that takes a lease, renews it and gives it back.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use futures_util::future::{Either, select};
use tokio::{
    sync::{oneshot, watch},
    time::{Instant, sleep, timeout_at},
};

use super::fence;
use crate::{
    client::Kv,
    protocol::{Error, Key, Version},
};

/// A longer lease is treated as this long, which any timer can count.
const LONGEST: Duration = Duration::from_secs(365 * 86_400);
const RENEWALS_PER_LENGTH: u32 = 3;
const RETRIES_PER_LENGTH: u32 = 20;
/// The share of the length that is kept back, for late timers and for clocks that run apart.
const MARGIN: u32 = 10;
/// Stores round a deadline down to the millisecond, and timers round up.
const LEAST_MARGIN: Duration = Duration::from_millis(2);

/// The fence, and until when no other holder can begin. `None` if another holder has the lease.
type Grant = Result<Option<(u64, watch::Receiver<Instant>)>, Error>;

pub(super) struct Holder {
    kv: Kv,
    key: Key,
    /// The key's value. It tells this holder from every other.
    token: Bytes,
    length: Duration,
}

/// What the store has confirmed.
#[derive(Clone, Copy)]
struct Term {
    safe_until: Instant,
    /// The length that the store gave, which a layer's `max_ttl` may have cut.
    length: Duration,
}

impl Term {
    /// The time until the next renewal. A write that had to wait has used up a part of its term.
    fn pause(self) -> Duration {
        (self.length / RENEWALS_PER_LENGTH).min((self.safe_until - Instant::now()) / 2)
    }
}

impl Holder {
    pub(super) fn new(kv: Kv, key: Key, length: Duration) -> Self {
        let token = format!("{:016x}{:016x}", Version::fresh().0, Version::fresh().0).into();
        Self { kv, key, token, length: length.min(LONGEST) }
    }

    /// Gives whether the store still had the lease as this holder's when it was released.
    pub(super) async fn run(
        self,
        grant: oneshot::Sender<Grant>,
        stopped: oneshot::Receiver<()>,
    ) -> Result<bool, Error> {
        match self.acquire().await {
            Ok(Some((fence, term))) => {
                let (safe_until, watcher) = watch::channel(term.safe_until);
                let _ = grant.send(Ok(Some((fence, watcher))));
                let renewing = pin!(self.keep_renewing(term, &safe_until));
                if let Either::Right(((), stopped)) = select(stopped, renewing).await {
                    safe_until.send_replace(Instant::now());
                    // Deleting the key now would leave the holder no margin in which to stop.
                    let _ = stopped.await;
                }
            }
            Ok(None) => {
                let _ = grant.send(Ok(None));
                return Ok(false);
            }
            // The claim may have been stored, and would keep the others out for nothing.
            Err(error) => drop(grant.send(Err(error))),
        }
        self.kv.delete(&self.key).if_equals(self.token.clone()).await
    }

    async fn acquire(&self) -> Result<Option<(u64, Term)>, Error> {
        let sent = Instant::now();
        if !self.kv.set(&self.key, self.token.clone()).ttl(self.length).if_absent().await? {
            return Ok(None);
        }
        let fence = fence::next(&self.kv).await?;
        let term = self.confirm(sent).await?.filter(|term| Instant::now() < term.safe_until);
        Ok(Some((fence, term.ok_or(Error::Timeout)?)))
    }

    /// Ends when the lease is lost.
    async fn keep_renewing(&self, mut term: Term, safe_until: &watch::Sender<Instant>) {
        let mut pause = term.pause();
        loop {
            let renewal = timeout_at(term.safe_until, async {
                sleep(pause).await;
                self.renew().await
            });
            match renewal.await {
                Ok(Ok(Some(renewed))) => {
                    // The check and the change are one step, so nobody sees a lost lease come back.
                    let in_time = safe_until.send_if_modified(|until| {
                        let in_time = Instant::now() < *until;
                        *until = if in_time { renewed.safe_until } else { *until };
                        in_time
                    });
                    if !in_time {
                        return;
                    }
                    (term, pause) = (renewed, renewed.pause());
                }
                Ok(Err(error)) if Instant::now() < term.safe_until => {
                    tracing::warn!(%error, "a lease was not renewed, and that will be tried again");
                    pause = term.length / RETRIES_PER_LENGTH;
                }
                Ok(Ok(None) | Err(_)) | Err(_) => return,
            }
        }
    }

    async fn renew(&self) -> Result<Option<Term>, Error> {
        let sent = Instant::now();
        let renewed = self.kv.expire(&self.key, self.length).if_equals(self.token.clone()).await?;
        if renewed { self.confirm(sent).await } else { Ok(None) }
    }

    /// Reads the lease back after a write that was `sent` then, to learn how long the store gave it.
    async fn confirm(&self, sent: Instant) -> Result<Option<Term>, Error> {
        let asked = Instant::now();
        let found = self.kv.get_with_ttl(&self.key).await?;
        Ok(found.filter(|(value, _)| *value == self.token).map(|(_, remaining)| {
            let left = remaining.left().map_or(self.length, |left| left.min(self.length));
            let end = (sent + self.length).min(asked + left);
            Term { safe_until: end - (left / MARGIN).max(LEAST_MARGIN), length: left }
        }))
    }
}
