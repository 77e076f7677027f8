//! The keys of one shard in order, so that listing a prefix costs only what it finds.
//!
//! Keeping them in order would double the cost of every new key. So a shard does that only while
//! prefixes are listed often enough to pay for it.

use std::collections::BTreeSet;

use crate::protocol::Key;

/// Sorting the keys takes about as long as this many scans of them.
const SCANS_FIRST: usize = 8;

#[derive(Default)]
pub(super) struct Order(Option<Box<Demand>>);

#[derive(Default)]
struct Demand {
    scans: usize,
    /// How many more keys may come and go before the last listing counts as long ago.
    changes_left: usize,
    keys: Option<BTreeSet<Key>>,
}

impl Order {
    /// Notes that a prefix is about to be listed among `keys`, which are all that the shard has.
    pub(super) fn demand<'a>(&mut self, keys: impl ExactSizeIterator<Item = &'a Key>) {
        let demand = self.0.get_or_insert_default();
        demand.changes_left = keys.len() + 1;
        demand.scans += 1;
        if demand.scans > SCANS_FIRST {
            demand.keys.get_or_insert_with(|| keys.cloned().collect());
        }
    }

    /// `None` if the shard has to be scanned.
    pub(super) fn starting_with(&self, prefix: &Key) -> Option<impl Iterator<Item = &Key>> {
        let from_prefix = self.0.as_ref()?.keys.as_ref()?.range(prefix..);
        Some(from_prefix.take_while(|key| key.starts_with(prefix)))
    }

    #[inline]
    pub(super) fn add(&mut self, key: &Key) {
        if let Some(keys) = self.changing() {
            keys.insert(key.clone());
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, key: &Key) {
        if let Some(keys) = self.changing() {
            keys.remove(key);
        }
    }

    #[inline]
    fn changing(&mut self) -> Option<&mut BTreeSet<Key>> {
        self.0.take_if(|demand| demand.changes_left == 0);
        let demand = self.0.as_mut()?;
        demand.changes_left -= 1;
        demand.keys.as_mut()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_keys_in_order_only_while_prefixes_are_listed() {
        let (keys, prefix) = (["a", "b1", "b2", "c"].map(Key::new), Key::new("b"));
        let listed = |order: &Order| {
            order.starting_with(&prefix).map(|keys| Vec::from_iter(keys.map(Key::to_string)))
        };
        let mut order = Order::default();
        (0..SCANS_FIRST).for_each(|_| order.demand(keys.iter()));
        assert_eq!(listed(&order), None);

        order.demand(keys.iter());
        order.add(&prefix);
        order.remove(&keys[1]);
        assert_eq!(listed(&order).unwrap(), ["b", "b2"]);

        keys.iter().for_each(|key| order.remove(key));
        assert!(order.0.is_none());
    }
}
