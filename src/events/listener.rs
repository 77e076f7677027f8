use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::sync::watch;

use super::log::{EventLog, Head};
use crate::{
    protocol::{Error, Expirations, Expired, Key},
    telemetry::events_lost,
};

const PAGE: usize = 64;

/// Every event from now on whose key starts with `prefix`.
pub(super) fn listen(log: Arc<EventLog>, prefix: Key) -> Expirations {
    let head = log.head.subscribe();
    let slot = log.readers.lock().cursors.insert(head.borrow().next);
    let pages = stream::unfold(Listener { log, head, slot, prefix }, |mut listener| async {
        Some((stream::iter(listener.next_page().await?), listener))
    });
    Expirations::new(pages.flatten())
}

/// A subscriber that is in no group.
struct Listener {
    log: Arc<EventLog>,
    head: watch::Receiver<Head>,
    slot: usize,
    prefix: Key,
}

impl Listener {
    async fn next_page(&mut self) -> Option<Vec<Result<Expired, Error>>> {
        let cursor = self.log.readers.lock().cursors[self.slot];
        let head = *self.head.wait_for(|head| head.next > cursor || head.closed).await.ok()?;
        if head.next <= cursor {
            return None;
        }
        let page = match self.log.read(cursor, PAGE).await? {
            Ok(page) => page,
            Err(error) => return Some(vec![Err(error)]),
        };
        let first = page.first().map_or(head.next, |logged| logged.number);
        self.log.readers.lock().cursors[self.slot] = first + page.len() as u64;
        let lost = (first > cursor).then(|| Err(events_lost(Some(first - cursor))));
        let wanted = page.into_iter().filter(|logged| logged.lapse.key.starts_with(&self.prefix));
        Some(
            lost.into_iter().chain(wanted.map(|logged| Ok(self.log.event(logged, None)))).collect(),
        )
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.log.readers.lock().cursors.remove(self.slot);
    }
}
