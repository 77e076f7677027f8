//! The member of a group.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};

use super::{
    log::{EventLog, Signal, after_failure, expired, unexpected_reply},
    pacing::RepeatPacing,
};
use crate::{
    protocol::{
        Error, Expirations, Expired, Key, LeaseRequest, LogOp, LogReply, Logged, Subscription,
    },
    telemetry::events_lost,
};

type Batch = Vec<Result<Expired, Error>>;

/// A share of the events of `group`, which is made if it is new.
pub(super) async fn join(
    log: Arc<EventLog>,
    group: Key,
    subscription: &Subscription,
) -> Result<Expirations, Error> {
    log.call(LogOp::Join { group: group.clone() }).await?;
    let member = Member {
        log_id: log.status().await?.id,
        signal: log.signal(),
        log,
        group,
        prefix: subscription.prefix.clone(),
        lease_millis: subscription.lease_millis(),
        pacing: RepeatPacing::default(),
    };
    let batches = stream::unfold(member, |mut member| async {
        Some((stream::iter(member.next().await?), member))
    });
    Ok(Expirations::new(batches.flatten()))
}

/// Takes one event at a time, so that no lease runs out while its event waits in a buffer.
struct Member {
    log: Arc<EventLog>,
    log_id: u64,
    signal: Signal,
    group: Key,
    prefix: Key,
    lease_millis: u64,
    pacing: RepeatPacing,
}

impl Member {
    /// The batch may be empty. `None` ends the stream.
    async fn next(&mut self) -> Option<Batch> {
        tokio::task::coop::consume_budget().await;
        if self.signal.is_closed() {
            return None;
        }
        let repeat_first = self.pacing.repeat_goes_first();
        for repeat in [repeat_first, !repeat_first] {
            match self.lease(repeat).await {
                Ok(Some(batch)) => return Some(batch),
                Ok(None) => {}
                Err(error) => return after_failure(error).await,
            }
        }
        self.signal.wait().await;
        Some(Vec::new())
    }

    /// Asks for a new event or for a repeat. `None` if there is none of that kind.
    async fn lease(&mut self, repeat: bool) -> Result<Option<Batch>, Error> {
        let request = LeaseRequest {
            group: self.group.clone(),
            prefix: self.prefix.clone(),
            repeat,
            now: self.log.clock.now(),
            lease_millis: self.lease_millis,
        };
        let leased = match self.log.call(LogOp::Lease(request.clone())).await? {
            LogReply::Leased(leased) => leased,
            LogReply::NoSuchGroup => {
                self.log.call(LogOp::Join { group: self.group.clone() }).await?;
                return Ok(Some(vec![Err(events_lost(None))]));
            }
            _ => return Err(unexpected_reply()),
        };
        if repeat {
            self.pacing.looked_for_repeat(leased.event.is_some());
        }
        if let Some((_, attempt)) = &leased.event {
            self.log.wake_readers_after(Duration::from_millis(request.hold_millis(*attempt)));
        }
        let lost = (leased.lost > 0).then(|| Err(events_lost(Some(leased.lost))));
        let event = leased.event.map(|(logged, attempt)| Ok(self.event(logged, attempt)));
        let batch = Vec::from_iter(lost.into_iter().chain(event));
        Ok((!batch.is_empty() || leased.more).then_some(batch))
    }

    fn event(&self, logged: Logged, attempt: u32) -> Expired {
        let log = Arc::clone(&self.log);
        let ack = LogOp::Ack { group: self.group.clone(), number: logged.number };
        expired(self.log_id, logged).leased(attempt, move || {
            let (log, ack) = (Arc::clone(&log), ack.clone());
            async move { log.call(ack).await.map(drop) }
        })
    }
}
