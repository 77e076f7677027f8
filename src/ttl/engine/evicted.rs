//! Makes the records and the events follow what a store has dropped to make room.

use super::state::Engine;
use crate::protocol::Evicted;

impl Engine {
    /// Call it with no key locked. An evicted key may have been written again since, so the store is
    /// asked about each.
    pub(in crate::ttl) async fn forget_evicted(&self, evicted: Vec<Evicted>) {
        let locks = &self.index.locks;
        for Evicted { key, value } in evicted {
            // An entry that is evicted after its deadline has expired all the same.
            if let Some(value) = value.filter(|_| self.log.is_on())
                && let (payload, Some(attributes)) = value.open()
                && attributes.lifespan.is_over(self.layer.clock.now())
                && !self.marks.contains(&key, attributes.deadline())
            {
                self.log.append(&key, attributes.deadline(), Some(&payload));
            }
            let lock = locks.try_lock(key.hash_code());
            if lock.is_none() || self.reclaim(vec![key.clone()]).await.is_err() {
                self.index.recheck_soon(&key);
            }
        }
    }
}
