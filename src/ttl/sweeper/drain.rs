//! Takes what is due out of the records, oldest first.

use std::sync::Arc;

use super::pass::BATCH;
use crate::{
    protocol::{Listed, Timestamp},
    ttl::{engine::Engine, index::Queue},
};

/// A round covers one part in so many of the time left to catch up on, and at least `MIN_ROUND_MILLIS`.
const PARTS: u64 = 8;
const MIN_ROUND_MILLIS: u64 = 50;

/// Pages of all that is due in a queue. A backlog takes several rounds over the shards, so that the
/// oldest entries of the last shard do not wait for the newest of all others.
///
/// A key comes with its deadline if that is all there is to know of it, so it may be deleted in bulk.
pub(super) struct Drain {
    engine: Arc<Engine>,
    queue: Queue,
    began: Timestamp,
    /// This round takes what is due by then.
    until: Timestamp,
    shard: usize,
}

impl Drain {
    /// `None` if nothing is due.
    pub(super) fn new(engine: &Arc<Engine>, queue: Queue) -> Option<Self> {
        let began = engine.layer.clock.now();
        let until = Some(engine.index.first_due(queue)).filter(|&first| first <= began)?;
        let mut drain = Self { engine: Arc::clone(engine), queue, began, until, shard: 0 };
        drain.start_round();
        Some(drain)
    }

    fn start_round(&mut self) {
        let span = (self.began.since(self.until) / PARTS).max(MIN_ROUND_MILLIS);
        (self.until, self.shard) = (self.began.min(self.until.plus(span)), 0);
    }

    /// Goes shard by shard, so that a shard's records stay in the processor's cache.
    fn page_of_round(&mut self) -> Vec<Listed> {
        // If the clock has stepped back, what was due is not any more.
        let (until, mut page) = (self.until.min(self.engine.layer.clock.now()), Vec::new());
        while page.len() < BATCH
            && let Some(mut records) = self.engine.index.locks.nth_state(self.shard)
        {
            match records.queue(self.queue).pop_due(until) {
                Some((key, at)) => {
                    let is_known = self.queue == Queue::Deadlines && !records.has_stream(&key);
                    page.push(Listed { key, deadline: is_known.then_some(at) });
                }
                None => self.shard += 1,
            }
        }
        page
    }
}

impl Iterator for Drain {
    type Item = Vec<Listed>;

    fn next(&mut self) -> Option<Vec<Listed>> {
        loop {
            let page = self.page_of_round();
            if !page.is_empty() {
                return Some(page);
            }
            if self.until == self.began {
                return None;
            }
            self.start_round();
        }
    }
}
