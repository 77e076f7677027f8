//! Takes what is due out of the records, oldest first.

use super::pass::{BATCH, Pass};
use crate::{
    protocol::{Error, Timestamp},
    ttl::{
        engine::Engine,
        index::{DueIndex, Records},
    },
};

/// A round covers one part in so many of the time left to catch up on, and at least `MIN_ROUND_MILLIS`.
const PARTS: u64 = 8;
const MIN_ROUND_MILLIS: u64 = 50;

type Queue = fn(&mut Records) -> &mut DueIndex;

/// Reclaims all that is due in `queue`. A backlog takes several rounds over the shards, so that the
/// oldest entries of the last shard do not wait for the newest of all others.
pub(super) async fn drain(
    engine: &Engine,
    pass: &mut Pass<'_>,
    queue: Queue,
    in_bulk: bool,
) -> Result<(), Error> {
    let now = engine.layer.clock.now();
    let firsts = engine.index.locks.states().map(|mut records| queue(&mut records).first());
    let Some(mut until) = firsts.min().filter(|&first| first <= now) else { return Ok(()) };
    loop {
        until = now.min(until.plus((now.since(until) / PARTS).max(MIN_ROUND_MILLIS)));
        round(engine, pass, queue, in_bulk, until).await?;
        if until == now {
            return Ok(());
        }
    }
}

/// Goes shard by shard, so that a shard's records stay in the processor's cache.
async fn round(
    engine: &Engine,
    pass: &mut Pass<'_>,
    queue: Queue,
    in_bulk: bool,
    until: Timestamp,
) -> Result<(), Error> {
    let mut shard = 0;
    loop {
        // If the clock has stepped back, what was due is not any more.
        let until = until.min(engine.layer.clock.now());
        let (mut together, mut singly) = (Vec::new(), Vec::new());
        while together.len() + singly.len() < BATCH
            && let Some(mut records) = engine.index.locks.nth_state(shard)
        {
            match queue(&mut records).pop_due(until) {
                // An event needs its value, and a stream has more to its record than a deadline.
                Some(due)
                    if in_bulk
                        && !engine.must_read_first(&due.0)
                        && !records.has_stream(&due.0) =>
                {
                    together.push(due);
                }
                Some((key, _)) => singly.push(key),
                None => shard += 1,
            }
        }
        if together.is_empty() && singly.is_empty() {
            return Ok(());
        }
        pass.found(together.len() + singly.len());
        pass.reclaim_sorted(together, singly).await?;
    }
}
