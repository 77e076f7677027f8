//! Finds the due entries of a hash table, with no second copy of their keys.
//!
//! It is a tree over the table's buckets. Each node holds a time at or before which nothing below it is
//! due. A write only ever lowers times, which seldom goes past the first level. A search descends where
//! the time has come, and sets the times right on its way back.

use std::iter;

use crate::protocol::Timestamp;

/// How many buckets a node of the first level covers, and how many nodes one above.
const FAN_OUT: usize = 16;

/// The levels of the tree, from the one next to the buckets up to the root.
#[derive(Default)]
pub(super) struct Earliest(Vec<Box<[Timestamp]>>);

impl Earliest {
    /// A tree in which none of the buckets is ever due.
    pub(super) fn new(buckets: usize) -> Self {
        let above = |&nodes: &usize| (nodes > 1).then(|| nodes.div_ceil(FAN_OUT));
        let sizes = iter::successors(Some(buckets.div_ceil(FAN_OUT)), above);
        Self(sizes.map(|nodes| vec![Timestamp::NEVER; nodes].into()).collect())
    }

    #[inline]
    pub(super) fn note(&mut self, bucket: usize, due: Timestamp) {
        let mut node = bucket;
        for level in &mut self.0 {
            node /= FAN_OUT;
            if level[node] <= due {
                return;
            }
            level[node] = due;
        }
    }

    pub(super) fn may_be_due(&self, now: Timestamp) -> bool {
        self.0.last().is_some_and(|root| root[0] <= now)
    }

    /// Calls `visit` on each bucket that may be due at `now`. It gives when the bucket is due, if ever.
    pub(super) fn search(
        &mut self,
        now: Timestamp,
        mut visit: impl FnMut(usize) -> Option<Timestamp>,
    ) {
        search_below(&mut self.0, 0, now, &mut visit);
    }
}

/// Gives the new time of `node` in the last of `levels`. With no levels, that is a bucket.
fn search_below(
    levels: &mut [Box<[Timestamp]>],
    node: usize,
    now: Timestamp,
    visit: &mut impl FnMut(usize) -> Option<Timestamp>,
) -> Option<Timestamp> {
    let Some((level, below)) = levels.split_last_mut() else { return visit(node) };
    let time = level.get_mut(node)?;
    if *time <= now {
        let children = node * FAN_OUT..(node + 1) * FAN_OUT;
        let times = children.filter_map(|child| search_below(below, child, now, visit));
        *time = times.min().unwrap_or(Timestamp::NEVER);
    }
    Some(*time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_every_due_bucket_and_visits_few_others() {
        let mut rng = fastrand::Rng::with_seed(3);
        for buckets in [1, 4, 16, 64, 8192] {
            let (mut tree, mut dues) = (Earliest::new(buckets), vec![None; buckets]);
            let (mut writes, mut visits) = (0, 0);
            for now in 0..3000 {
                let (bucket, due) = (rng.usize(..buckets), now + rng.u64(1..500));
                dues[bucket] = Some(Timestamp::from_millis(due));
                tree.note(bucket, Timestamp::from_millis(due));
                writes += 1;

                let now = Timestamp::from_millis(now);
                tree.search(now, |bucket| {
                    visits += 1;
                    dues.get_mut(bucket)?.take_if(|due| *due <= now);
                    dues[bucket]
                });
                assert!(!tree.may_be_due(now));
                assert!(
                    !now.as_millis().is_multiple_of(64)
                        || dues.iter().flatten().all(|&due| due > now)
                );
            }
            assert!(visits <= writes * FAN_OUT);
        }
    }
}
