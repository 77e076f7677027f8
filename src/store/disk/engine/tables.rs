//! The work that writes tables: flushing the rows in memory, and merging tables.

use std::{
    collections::HashSet,
    fs::{self, DirEntry},
    path::PathBuf,
    sync::Arc,
};

use lsm_tree::{AbstractTree, AnyTree, SeqNo, compaction::Leveled};
use parking_lot::{Mutex, RwLock};

use super::{manifest, tree::Tree};
use crate::{protocol::Error, store::disk::failure::tree_error};

const TABLE_SIZE: u64 = 16 << 20;
const LAST_LEVEL: usize = 6;
/// No replaced row is kept for a reader, since each one holds on to the tables that it began with.
const KEEP_NONE: SeqNo = SeqNo::MAX;

pub(super) struct Tables {
    pub(super) tree: Arc<Tree>,
    pub(super) dir: PathBuf,
    /// Shared by the jobs that are writing tables.
    writing: RwLock<()>,
    /// The first table that a failed job may have left behind.
    first_orphan: Mutex<Option<u64>>,
}

impl Tables {
    pub(super) fn new(tree: Tree, dir: PathBuf) -> Self {
        Self { tree: Arc::new(tree), dir, writing: RwLock::new(()), first_orphan: Mutex::new(None) }
    }

    pub(super) fn flush(&self) -> Result<(), Error> {
        self.tree.seal()?;
        self.write(|lsm| lsm.flush(&lsm.get_flush_lock(), KEEP_NONE).map(drop))
    }

    /// Merges tables until no level is over its size, or until `must_stop`.
    pub(super) fn compact(&self, must_stop: impl Fn() -> bool) -> Result<(), Error> {
        let leveled = Arc::new(Leveled::default().with_table_target_size(TABLE_SIZE));
        loop {
            let before = self.tree.table_sets.get();
            self.write(|lsm| lsm.compact(leveled.clone(), KEEP_NONE))?;
            if self.tree.table_sets.get() == before || must_stop() {
                return Ok(());
            }
        }
    }

    /// Rewrites all tables, without the rows that were replaced or removed.
    pub(super) fn purge(&self) -> Result<(), Error> {
        self.write(|lsm| lsm.major_compact(TABLE_SIZE, KEEP_NONE))
    }

    /// The bytes of the rows, without their indexes.
    pub(super) fn rows_size(&self) -> u64 {
        self.tree.lsm().map_or(0, |lsm| lsm.disk_space())
    }

    /// The bytes of the tables that a running job has written so far.
    pub(super) fn unfinished_size(&self) -> u64 {
        let sizes = self.files().filter_map(|file| Some(file.metadata().ok()?.len()));
        sizes.sum::<u64>().saturating_sub(self.tree.files_size())
    }

    /// How many flushes have not been merged yet. A read may look at each.
    pub(super) fn unmerged(&self) -> usize {
        self.tree.lsm().map_or(0, |lsm| lsm.l0_run_count())
    }

    /// Roughly how many bytes a purge would drop. It is zero only if there are none.
    pub(super) fn estimate_garbage(&self) -> u64 {
        let Ok(lsm) = self.tree.lsm() else { return 0 };
        let is_merged = lsm.level_table_count(LAST_LEVEL) == Some(lsm.table_count());
        // Each tombstone stands for itself and for the row that it hides.
        let share = 2.0 * lsm.tombstone_count() as f64 / lsm.approximate_len().max(1) as f64;
        (share.min(1.0) * lsm.disk_space() as f64) as u64 + u64::from(!is_merged)
    }

    fn write(&self, job: impl FnOnce(&AnyTree) -> lsm_tree::Result<()>) -> Result<(), Error> {
        let lsm = self.tree.lsm()?;
        self.undo_failed_jobs(&lsm)?;
        let writing = self.writing.read();
        let first = lsm.next_table_id();
        let written = job(&lsm).map_err(tree_error);
        if written.is_err() {
            let mut orphan = self.first_orphan.lock();
            *orphan = Some(orphan.map_or(first, |earlier| earlier.min(first)));
        }
        drop(writing);
        let _ = self.undo_failed_jobs(&lsm);
        written
    }

    /// lsm-tree leaves the tables of a failed job until it is next opened, which would keep a full
    /// disk full. While another job runs, this is left to that job.
    fn undo_failed_jobs(&self, lsm: &AnyTree) -> Result<(), Error> {
        let Some(_alone) = self.writing.try_write() else { return Ok(()) };
        let mut first_orphan = self.first_orphan.lock();
        let Some(first) = *first_orphan else { return Ok(()) };
        let set = lsm.current_version();
        // A job can fail after its manifest has come into force. The next would overwrite that file.
        manifest::put_in_force(&self.dir, set.id())?;
        let used: HashSet<u64> = set.iter_tables().map(|table| table.id()).collect();
        for file in self.files() {
            let id = file.file_name().to_str().and_then(|name| name.parse().ok());
            if id.is_some_and(|id: u64| id >= first && !used.contains(&id)) {
                let _ = fs::remove_file(file.path());
            }
        }
        *first_orphan = None;
        Ok(())
    }

    fn files(&self) -> impl Iterator<Item = DirEntry> {
        fs::read_dir(self.dir.join("tables")).into_iter().flatten().flatten()
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn a_manifest_that_a_failed_job_has_put_in_force_is_replaced_before_the_next_job() {
        let dir = tempfile::tempdir().unwrap();
        let tables = Tables::new(Tree::open(dir.path(), 0).unwrap(), dir.path().into());
        let before = fs::read(dir.path().join("current")).unwrap();
        let failed = tables.write(|lsm| {
            let next = lsm.current_version().id() + 1;
            fs::write(dir.path().join(format!("v{next}")), "a later set of tables")?;
            manifest::put_in_force(dir.path(), next).unwrap();
            Err(io::Error::other("the last sync failed").into())
        });
        assert!(failed.is_err());
        assert_eq!(fs::read(dir.path().join("current")).unwrap(), before);
    }
}
