//! The events that a history must make, and those that it may.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use bytes::Bytes;
use futures_util::StreamExt;
use tokio::time::timeout;
use tower_ttl::{Expirations, Expired, Kv};

use super::{
    call::{Call, KEYS, epoch_millis},
    state::Model,
    targets::Targets,
};

const LAST: &str = "the last event";

/// A key, its deadline and its value.
type Lapse = (String, u64, Bytes);

#[derive(Default)]
pub(super) struct Lapses {
    /// One for each service that the history has had.
    subscriptions: Vec<Expirations>,
    /// How often the clock has passed each entry that a key may have held.
    possible: BTreeMap<Lapse, usize>,
    certain: BTreeSet<Lapse>,
    /// The values that were uploaded, whose events may have none.
    streamed: BTreeSet<Bytes>,
}

impl Lapses {
    pub(super) async fn subscribe(&mut self, kv: &Kv, targets: &Targets) {
        if targets.any_is_indexed().await {
            // The log outlives each service, and a subscription to it ends with its service.
            self.subscriptions = vec![kv.expirations().group("model").await.unwrap()];
        } else if !targets.is_server() {
            self.subscriptions.push(kv.expirations().await.unwrap());
        } else if self.subscriptions.is_empty() {
            // A server has one log for all services, and keeps it through a day only for a group.
            self.subscriptions.push(kv.expirations().group("model").await.unwrap());
        }
    }

    pub(super) fn observe(&mut self, call: &Call) {
        if let Call::SetStream(_, value, _) = call {
            self.streamed.insert(value.clone());
        }
    }

    /// Comes before the model's own move.
    pub(super) fn move_clock(&mut self, model: &Model, to: u64) {
        // A step back revives an entry that nothing has found yet.
        self.certain.retain(|&(_, deadline, _)| deadline <= to);
        for key in KEYS {
            for entry in model.entries(key).filter(|entry| entry.deadline <= to) {
                let lapse = (key.to_owned(), entry.deadline, entry.value.clone());
                *self.possible.entry(lapse.clone()).or_default() += 1;
                self.certain.extend(model.is_sure_of(key).then_some(lapse));
            }
        }
    }

    /// Needs all that is due to have been swept.
    pub(super) async fn check(mut self, kv: &Kv, targets: &Targets) {
        kv.set(LAST, "").ttl(Duration::from_millis(1)).await.unwrap();
        targets.clock().advance(Duration::from_millis(1));
        kv.sweep().await.unwrap();
        for mut events in std::mem::take(&mut self.subscriptions) {
            // After a failed delete, the next service reports the entry again.
            let mut unseen = self.possible.clone();
            let mut saw_last = false;
            while let Some(event) = self.next(&mut events, saw_last, targets).await {
                event.ack().await.unwrap();
                if event.key().as_bytes() == LAST.as_bytes() {
                    saw_last = true;
                    continue;
                }
                let fits = |lapse: &Lapse| self.describes(&event, lapse);
                let Some((_, left)) = unseen.iter_mut().find(|(it, left)| fits(it) && **left > 0)
                else {
                    panic!("a false or repeated event: {} {event:?}", event.key());
                };
                *left -= 1;
                self.certain = self.certain.iter().filter(|it| !fits(it)).cloned().collect();
            }
        }
        assert!(self.certain.is_empty(), "these made no event: {:?}", self.certain);
    }

    /// `None` once no more events are to come.
    async fn next(
        &self,
        events: &mut Expirations,
        saw_last: bool,
        targets: &Targets,
    ) -> Option<Expired> {
        let event = match (saw_last, targets.is_server()) {
            (false, _) => events.next().await,
            (true, false) => None,
            // A Cluster has a log for each bucket, so the last event can overtake others.
            (true, true) => {
                let millis = if self.certain.is_empty() { 100 } else { 30_000 };
                timeout(Duration::from_millis(millis), events.next()).await.ok()?
            }
        };
        event.transpose().unwrap()
    }

    fn describes(&self, event: &Expired, (key, deadline, value): &Lapse) -> bool {
        event.key().as_bytes() == key.as_bytes()
            && epoch_millis(event.expires_at()) == *deadline
            && event.value().map_or(self.streamed.contains(value), |carried| carried == value)
    }
}
