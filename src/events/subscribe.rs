//! Reading a log: all of it, or a share of it as the member of a group.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, stream};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    archive::Logged,
    group::Group,
    log::{EventLog, Head},
};
use crate::protocol::{Ack, Error, Expirations, Expired, Key, Subscription, Timestamp};

const PAGE: usize = 64;
/// How often a member looks for leases that have ended, and how long a reader rests after an error.
const PAUSE: Duration = Duration::from_millis(50);

impl EventLog {
    pub(crate) async fn subscribe(
        self: Arc<Self>,
        subscription: Subscription,
        now: impl Fn() -> Timestamp + Send + Sync + 'static,
    ) -> Result<Expirations, Error> {
        let head = self.head.subscribe();
        let Some(group) = subscription.group_key() else {
            let slot = self.readers.lock().cursors.insert(head.borrow().next);
            let listener = Listener { log: self, head, slot, prefix: subscription.prefix };
            let pages = stream::unfold(listener, |mut listener| async {
                Some((stream::iter(listener.next_page().await?), listener))
            });
            return Ok(Expirations::new(pages.flatten()));
        };
        let first = self.archive.first().await?;
        let new = || Group::new(first, BTreeSet::new());
        let floor = self.readers.lock().groups.entry(group.clone()).or_insert_with(new).floor();
        self.archive.save_group(group.clone(), floor, None).await?;
        let member = Member { log: self, head, group, subscription, now: Box::new(now) };
        Ok(Expirations::new(stream::unfold(member, |mut member| async {
            Some((member.next().await?, member))
        })))
    }

    fn event(&self, logged: Logged, ack: Option<Ack>) -> Expired {
        let id = format!("{:016x}-{}", self.id, logged.number);
        Expired { lapse: logged.lapse, id, ack }
    }

    /// `None` once the archive is closed.
    async fn read(&self, from: u64, limit: usize) -> Option<Result<Vec<Logged>, Error>> {
        match self.archive.read(from, limit).await {
            Err(Error::Closed) => None,
            Err(error) => {
                sleep(PAUSE).await;
                Some(Err(error))
            }
            page => Some(page),
        }
    }

    fn with_group<T>(&self, name: &Key, work: impl FnOnce(&mut Group) -> T) -> T {
        work(self.readers.lock().groups.entry(name.clone()).or_default())
    }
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
        let lost = (first > cursor).then(|| Err(Error::events_lost(Some(first - cursor))));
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

/// Takes one event at a time, so that no lease runs out while its event waits in a buffer.
struct Member {
    log: Arc<EventLog>,
    head: watch::Receiver<Head>,
    group: Key,
    subscription: Subscription,
    now: Box<dyn Fn() -> Timestamp + Send + Sync>,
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
                        lost => return Some(Err(Error::events_lost(Some(lost)))),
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
