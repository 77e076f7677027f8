//! A subscriber that is in no group.

use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::log::{EventLog, Signal, after_failure, expired, unexpected_reply};
use crate::{
    protocol::{Error, Expirations, Expired, Key, LogOp, LogReply, LogSize},
    telemetry::events_lost,
};

/// A read may wait for a commit of the store, so a page holds more than a sweep logs in one.
const PAGE: LogSize = LogSize { events: 4096, bytes: 4 << 20 };

/// Every event from now on whose key starts with `prefix`.
pub(super) async fn listen(log: Arc<EventLog>, prefix: Key) -> Result<Expirations, Error> {
    let status = log.status().await?;
    let cursor = log.cursors.lock().insert(status.next);
    let listener = Listener { signal: log.signal(), log, log_id: status.id, cursor, prefix };
    let pages = stream::unfold(listener, |mut listener| async {
        Some((stream::iter(listener.next_page().await?), listener))
    });
    Ok(Expirations::new(pages.flatten()))
}

struct Listener {
    log: Arc<EventLog>,
    log_id: u64,
    signal: Signal,
    /// Its place among the log's cursors.
    cursor: usize,
    prefix: Key,
}

impl Listener {
    /// The page may be empty. `None` ends the stream.
    async fn next_page(&mut self) -> Option<Vec<Result<Expired, Error>>> {
        tokio::task::coop::consume_budget().await;
        let (closed, from) = (self.signal.is_closed(), self.log.cursors.lock()[self.cursor]);
        let read = LogOp::Read { from, prefix: self.prefix.clone(), limit: PAGE };
        let page = match self.log.call(read).await {
            Ok(LogReply::Page(page)) => page,
            other => return after_failure(other.err().unwrap_or_else(unexpected_reply)).await,
        };
        self.log.cursors.lock()[self.cursor] = page.next;
        if page.next == from {
            if closed {
                return None;
            }
            self.signal.wait().await;
        }
        // A log that ends before the cursor has been emptied or put back to an earlier state.
        let lost = (page.lost > 0 || page.next < from)
            .then(|| Err(events_lost(Some(page.lost).filter(|&lost| lost > 0))));
        let events = page.events.into_iter().map(|logged| Ok(expired(self.log_id, logged)));
        Some(lost.into_iter().chain(events).collect())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.log.cursors.lock().remove(self.cursor);
    }
}
