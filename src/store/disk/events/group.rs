//! A group's position and leases.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    protocol::{Error, Key, Timestamp},
    store::disk::{engine::Tree, rows},
};

#[derive(Default)]
pub(super) struct Group {
    pub(super) position: u64,
    /// The end of each lease and its attempt, by event.
    pub(super) leases: BTreeMap<u64, (Timestamp, u32)>,
    /// The same leases, by their end.
    ends: BTreeSet<(Timestamp, u64)>,
}

impl Group {
    pub(super) fn new(position: u64) -> Self {
        Self { position, ..Self::default() }
    }

    /// The end of a lease is not stored, so all have lapsed.
    pub(super) fn read_all(tree: &Tree) -> Result<BTreeMap<Key, Self>, Error> {
        let stored: Vec<_> = tree.scan(rows::GROUPS, |groups| groups.collect())?;
        let mut groups = BTreeMap::new();
        for (row, position) in stored {
            let name = Key::new(&row[rows::GROUPS.len()..]);
            let mut group = Self::new(rows::number(&position));
            tree.scan(&rows::leases_of(&name), |leases| {
                for lease in leases {
                    let (row, attempt) = lease?;
                    let (lapsed, attempt) = (Timestamp::from_millis(0), rows::number(&attempt));
                    group.start_lease(rows::number(&row), lapsed, attempt as u32);
                }
                Ok(())
            })?;
            groups.insert(name, group);
        }
        Ok(groups)
    }

    pub(super) fn start_lease(&mut self, number: u64, end: Timestamp, attempt: u32) {
        self.end_lease(number);
        self.leases.insert(number, (end, attempt));
        self.ends.insert((end, number));
    }

    pub(super) fn end_lease(&mut self, number: u64) {
        if let Some((end, _)) = self.leases.remove(&number) {
            self.ends.remove(&(end, number));
        }
    }

    /// The event whose lease ended first, if that was by `now`, and the attempt that it was for.
    pub(super) fn first_lapsed(&self, now: Timestamp) -> Option<(u64, u32)> {
        let &(_, number) = self.ends.first().filter(|(end, _)| *end <= now)?;
        Some((number, self.leases.get(&number)?.1))
    }
}
