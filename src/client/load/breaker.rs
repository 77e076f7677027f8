//! A circuit breaker, which spares loads the wait for a store that keeps failing.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::Mutex;

use super::timer::{deadline_in, until};
use crate::{
    protocol::Error,
    sync::{Progress, detach},
};

/// This many failures in a row open the breaker.
const THRESHOLD: u32 = 3;
/// A probe with no answer for this long makes way for the next.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(in crate::client) struct Breaker {
    failures: AtomicU32,
    /// Held by the one probe that is under way.
    probing: Arc<Mutex<()>>,
}

impl Breaker {
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.failures.load(Relaxed) >= THRESHOLD
    }

    /// As [`record`](Self::record), for a read. A hit proves nothing, as a front tier may have given it.
    #[inline]
    pub(in crate::client) fn record_read<T>(&self, found: &Result<Option<T>, Error>) {
        if !matches!(found, Ok(Some(_))) {
            self.record(found);
        }
    }

    /// Notes how a call to the store went.
    #[inline]
    pub(in crate::client) fn record<T>(&self, answer: &Result<T, Error>) {
        if answer.as_ref().is_err_and(is_outage) {
            let before = self.failures.try_update(Relaxed, Relaxed, |count| count.checked_add(1));
            if before == Ok(THRESHOLD - 1) {
                tracing::warn!("the store keeps failing, so loads no longer wait for it");
            }
        // The count is read before it is written, so that hits on many threads write to no shared
        // memory.
        } else if self.failures.load(Relaxed) > 0 && self.failures.swap(0, Relaxed) >= THRESHOLD {
            tracing::info!("the store answers again, so loads use it");
        }
    }

    /// Runs `read` in the background, unless an earlier probe is still under way.
    pub(super) fn probe(&self, read: impl Future + Send + 'static) {
        let Ok(probing) = Arc::clone(&self.probing).try_lock_owned() else { return };
        drop(detach(Progress::committed(), async move {
            let _probing = probing;
            until(deadline_in(PROBE_TIMEOUT), read).await.map(drop)
        }));
    }
}

/// Whether the store gave no answer, as opposed to refusing one key or one value.
fn is_outage(error: &Error) -> bool {
    matches!(
        error,
        Error::Unavailable(_)
            | Error::Timeout
            | Error::OutcomeUnknown(_)
            | Error::Store(_)
            | Error::Partial { .. }
    )
}
