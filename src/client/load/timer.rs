//! Time-outs that may be absent.

use std::{pin::pin, time::Duration};

use futures_util::future::poll_immediate;
use tokio::time::{Instant, timeout_at};

use crate::protocol::Error;

/// The deadline `limit` from now, or none if that is too far off for a timer.
pub(super) fn deadline_in(limit: Duration) -> Option<Instant> {
    const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 86_400);
    (limit < TEN_YEARS).then(|| Instant::now() + limit)
}

/// Runs `work` up to `deadline`. Work that is done at once needs no timer, and so no runtime.
pub(super) async fn until<F: Future>(
    deadline: Option<Instant>,
    work: F,
) -> Result<F::Output, Error> {
    let Some(deadline) = deadline else { return Ok(work.await) };
    let mut work = pin!(work);
    if let Some(output) = poll_immediate(&mut work).await {
        return Ok(output);
    }
    timeout_at(deadline, work).await.map_err(|_| Error::Timeout)
}
