//! A map by key for one shard, which wastes little room however full it is.
//!
//! A hash table is between half and all full, so its slots are kept to four bytes, and the entries
//! lie side by side in a slab.

use std::ops::{Index, IndexMut};

use hashbrown::HashTable;
use slab::Slab;

use crate::protocol::Key;

pub(super) struct DenseMap<V> {
    entries: Slab<(Key, V)>,
    places: HashTable<u32>,
}

/// Keys come from `Memory` in the order of their hashes, and would pile up in a table that used the
/// same bits.
#[inline]
fn turned(hash: u64) -> u64 {
    hash.rotate_right(20)
}

/// How much room to add to a full list. All shards fill at one pace, so doubling would leave them
/// all half empty at once.
pub(super) fn growth(len: usize) -> usize {
    len / 8 + 16
}

impl<V> DenseMap<V> {
    pub(super) fn new() -> Self {
        Self { entries: Slab::new(), places: HashTable::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The entries with their places.
    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, &Key, &V)> {
        self.entries.iter().map(|(place, (key, value))| (place as u32, key, value))
    }

    #[inline]
    pub(super) fn find(&self, hash: u64, key: &Key) -> Option<u32> {
        self.places.find(turned(hash), |&place| self.entries[place as usize].0.is(key)).copied()
    }

    pub(super) fn get(&self, place: u32) -> Option<&V> {
        self.entries.get(place as usize).map(|entry| &entry.1)
    }

    /// Adds a key that is not there yet, and gives its place.
    #[inline]
    pub(super) fn insert(&mut self, hash: u64, key: Key, value: V) -> u32 {
        if self.entries.len() == self.entries.capacity() {
            self.entries.reserve_exact(growth(self.entries.len()));
        }
        if self.places.len() == self.places.capacity() {
            self.reindex();
        }
        let place = self.entries.insert((key, value)) as u32;
        self.places.insert_unique(turned(hash), place, |&place| {
            turned(self.entries[place as usize].0.hash_code())
        });
        place
    }

    pub(super) fn remove(&mut self, place: u32) -> (Key, V) {
        let entry = self.entries.remove(place as usize);
        if let Ok(found) =
            self.places.find_entry(turned(entry.0.hash_code()), |&other| other == place)
        {
            found.remove();
        }
        entry
    }

    /// Whether it holds far more memory than its entries need.
    #[inline]
    pub(super) fn is_sparse(&self) -> bool {
        self.entries.capacity() > 4 * self.entries.len() + 64
    }

    /// Gives the spare memory back. This changes the places.
    #[cold]
    pub(super) fn compact(&mut self) {
        let mut packed = Slab::with_capacity(self.entries.len());
        self.entries.drain().for_each(|entry| _ = packed.insert(entry));
        self.entries = packed;
        self.reindex();
    }

    /// Goes through the entries in their order, where the table's own growth would jump about.
    #[cold]
    fn reindex(&mut self) {
        let hash = |&place: &u32| turned(self.entries[place as usize].0.hash_code());
        self.places = HashTable::with_capacity(self.entries.len() * 3 / 2 + 16);
        for (place, _) in &self.entries {
            self.places.insert_unique(hash(&(place as u32)), place as u32, hash);
        }
    }
}

impl<V> Index<u32> for DenseMap<V> {
    type Output = V;

    #[inline]
    fn index(&self, place: u32) -> &V {
        &self.entries[place as usize].1
    }
}

impl<V> IndexMut<u32> for DenseMap<V> {
    #[inline]
    fn index_mut(&mut self, place: u32) -> &mut V {
        &mut self.entries[place as usize].1
    }
}
