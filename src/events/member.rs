use std::{collections::BTreeSet, sync::Arc};

use futures_util::{FutureExt, stream};
use tokio::{sync::watch, time::timeout};

use super::{
    group::Group,
    log::{EventLog, Head},
    subscribe::PAUSE,
};
use crate::{
    protocol::{Ack, Error, Expirations, Expired, Key, Subscription, Timestamp},
    telemetry::events_lost,
};

type Now = Box<dyn Fn() -> Timestamp + Send + Sync>;

/// A share of the events of `group`, which is made if it is new.
pub(super) async fn join(
    log: Arc<EventLog>,
    group: Key,
    subscription: Subscription,
    now: Now,
) -> Result<Expirations, Error> {
    let first = log.archive.first().await?;
    let new = || Group::new(first, BTreeSet::new());
    let floor = log.readers.lock().groups.entry(group.clone()).or_insert_with(new).floor();
    log.archive.save_group(group.clone(), floor, None).await?;
    let member = Member { head: log.head.subscribe(), log, group, subscription, now };
    Ok(Expirations::new(stream::unfold(member, |mut member| async {
        Some((member.next().await?, member))
    })))
}

/// Takes one event at a time, so that no lease runs out while its event waits in a buffer.
struct Member {
    log: Arc<EventLog>,
    head: watch::Receiver<Head>,
    group: Key,
    subscription: Subscription,
    now: Now,
}

impl Member {
    async fn next(&mut self) -> Option<Result<Expired, Error>> {
        loop {
            tokio::task::coop::consume_budget().await;
            let (head, now) = (*self.head.borrow_and_update(), (self.now)());
            if head.closed {
                return None;
            }
            let until = now.plus(self.subscription.lease_millis());
            let Some(number) =
                self.log.with_group(&self.group, |group| group.lease(head.next, now, until))
            else {
                let _ = timeout(PAUSE, self.head.changed()).await;
                continue;
            };
            match self.log.read(number, 1).await?.map(|mut page| page.pop()) {
                Ok(Some(logged)) if logged.number == number => {
                    if logged.lapse.key.starts_with(&self.subscription.prefix) {
                        return Some(Ok(self.log.event(logged, Some(self.ack(number)))));
                    }
                    self.log.with_group(&self.group, |group| group.finish(number));
                }
                Ok(later) => {
                    let first = later.map_or(head.next, |logged| logged.number);
                    match self.log.with_group(&self.group, |group| group.skip(number, first)) {
                        0 => {}
                        lost => return Some(Err(events_lost(Some(lost)))),
                    }
                }
                Err(error) => return Some(Err(error)),
            }
        }
    }

    fn ack(&self, number: u64) -> Ack {
        let (log, name) = (Arc::clone(&self.log), self.group.clone());
        Arc::new(move || {
            let (log, name) = (Arc::clone(&log), name.clone());
            async move {
                // The event stays leased until the acknowledgement is stored.
                let floor = log.with_group(&name, |group| group.floor());
                log.archive.save_group(name.clone(), floor, Some(number)).await?;
                log.with_group(&name, |group| group.finish(number));
                Ok(())
            }
            .boxed()
        })
    }
}

impl EventLog {
    fn with_group<T>(&self, name: &Key, work: impl FnOnce(&mut Group) -> T) -> T {
        work(self.readers.lock().groups.entry(name.clone()).or_default())
    }
}
