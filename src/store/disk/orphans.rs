//! Removing the stream files that nothing uses. A file whose use cannot be checked stays for the
//! next run.

use std::{
    fs,
    sync::{Arc, atomic::Ordering},
};

use super::{database::Database, rows};

/// How many files from earlier runs are looked at between two commits.
const SLICE: usize = 256;

pub(super) struct Orphans {
    database: Arc<Database>,
    /// The files from earlier runs that are still to be looked at.
    leftovers: Box<dyn Iterator<Item = u128>>,
    /// The files that wait for a backup to end.
    waiting: Vec<u128>,
}

impl Orphans {
    pub(super) fn new(database: Arc<Database>) -> Self {
        let leftovers = Box::new(database.folder.earlier_streams().fuse());
        Self { database, leftovers, waiting: Vec::new() }
    }

    /// Says whether there were files left to look at.
    pub(super) fn remove_some_leftovers(&mut self) -> bool {
        let ids: Vec<u128> = self.leftovers.by_ref().take(SLICE).collect();
        let had_some = !ids.is_empty();
        self.remove_unused(ids);
        had_some
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Removes those of these files that no entry or event uses.
    pub(super) fn remove_unused(&mut self, ids: impl IntoIterator<Item = u128>) {
        self.waiting.extend(ids);
        if self.database.backups.load(Ordering::SeqCst) > 0 {
            return;
        }
        for id in self.waiting.drain(..) {
            if let Ok(None) = self.database.tree.get(&rows::file(id)) {
                let _ = fs::remove_file(self.database.folder.stream(id));
            }
        }
    }
}
