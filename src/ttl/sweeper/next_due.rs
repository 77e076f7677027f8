//! How long the sweeper can sleep.

use std::time::Duration;

use futures_util::TryStreamExt;

use super::sweep::Sweeper;
use crate::{
    protocol::{Error, Kind, Listed, Op, Timestamp, send},
    time::millis,
};

impl Sweeper {
    /// A time of at most `limit`, in which nothing that is stored now comes due.
    pub(in crate::ttl) async fn time_until_due(&self, limit: Duration) -> Result<Duration, Error> {
        let now = self.engine.layer.clock.now();
        let mut next = self.first_recorded().min(now.plus(millis(limit)));
        if self.backlog_len() > 0 || !self.engine.uses_layers_clock() {
            next = now;
        }
        while next > now
            && let Some(listed) = self.first_listed_as_due(next).await?
        {
            if let Some(deadline) = listed.deadline {
                next = deadline;
                break;
            }
            // The store does not say when the entry is due, so the next try is for half the time.
            next = now.plus(next.since(now) / 2);
        }
        Ok(Duration::from_millis(next.since(now)))
    }

    fn first_recorded(&self) -> Timestamp {
        let shards = (0..).map_while(|shard| self.engine.index.locks.nth_state(shard));
        let firsts = shards.map(|records| records.deadlines.first().min(records.rechecks.first()));
        firsts.min().unwrap_or(Timestamp::NEVER)
    }

    async fn first_listed_as_due(&self, by: Timestamp) -> Result<Option<Listed>, Error> {
        if self.engine.capabilities.kind == Kind::Plain {
            return Ok(None);
        }
        send(self.engine.store(), Op::Due { now: by }).await?.into_listing()?.try_next().await
    }
}
