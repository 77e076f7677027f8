//! How long the sweeper can sleep.

use std::{future::ready, time::Duration};

use futures_util::TryStreamExt;

use super::sweep::{Sweeper, TICK};
use crate::{
    protocol::{Error, Kind, Op, Timestamp, send},
    time::millis,
    ttl::index::Queue,
};

impl Sweeper {
    /// A time of at most `limit`, in which nothing that is stored now comes due.
    pub(in crate::ttl) async fn time_until_due(&self, limit: Duration) -> Result<Duration, Error> {
        if self.backlog_len() > 0 || !self.engine.uses_layers_clock() {
            return Ok(Duration::ZERO);
        }
        let (now, store) = (self.engine.layer.clock.now(), &self.engine.capabilities);
        let recorded =
            [Queue::Deadlines, Queue::Rechecks].map(|it| self.engine.index.first_due(it));
        let mut next = recorded.into_iter().fold(now.plus(millis(limit)), Timestamp::min);
        if store.kind != Kind::Plain || store.hints.due_index {
            next = self.first_listed(now, next).await?;
        }
        Ok(Duration::from_millis(next.since(now)))
    }

    /// A time of at most `latest`, before which the store's own index has nothing due.
    ///
    /// It looks further ahead step by step, so that the store lists only its first few entries.
    async fn first_listed(&self, now: Timestamp, latest: Timestamp) -> Result<Timestamp, Error> {
        let mut clear_until = now;
        while clear_until < latest {
            let by = latest.min(now.plus(2 * clear_until.since(now) + millis(TICK)));
            let due = send(self.engine.store(), Op::Due { now: by }).await?.into_listing()?;
            let deadlines = due.map_ok(|listed| listed.deadline.unwrap_or(clear_until));
            let first = deadlines.try_fold(Timestamp::NEVER, |a, b| ready(Ok(a.min(b)))).await?;
            if first <= by {
                return Ok(first);
            }
            clear_until = by;
        }
        Ok(latest)
    }
}
