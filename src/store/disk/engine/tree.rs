//! The sorted rows: recent ones in memory, and the rest in tables whose blocks have checksums.

use std::{
    ops::Bound,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use lsm_tree::{
    AbstractTree, AnyTree, Cache, Config, Guard, SequenceNumberCounter, Slice,
    config::{CompressionPolicy, PartitioningPolicy, PinningPolicy},
    util::prefix_to_range,
};
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

use super::{batch::Batch, interrupt::Interrupt};
use crate::{
    protocol::{Error, Limit},
    store::disk::failure::tree_error,
};

/// Commits are numbered from here. lsm-tree numbers each set of tables from zero, and gives a read
/// the last set with a lower number than its own, so every read gets the newest.
const FIRST_COMMIT: u64 = 1 << 34;
/// A row that is never removed, so that the tables always tell their last commit.
const LAST_COMMIT_ROW: &[u8] = b"#";

/// Rows in the order of their keys, as of one commit. It must not be read on after an error.
pub(in crate::store::disk) type Rows<'a> =
    &'a mut dyn Iterator<Item = Result<(Slice, Slice), Error>>;

/// Any thread reads it, and sees each commit whole or not at all. One thread writes.
pub(in crate::store::disk) struct Tree {
    /// `None` once closed.
    lsm: RwLock<Option<AnyTree>>,
    last_commit: AtomicU64,
    /// The last commit that was handed over to be flushed, which drops the rows that it replaced.
    last_sealed: AtomicU64,
    /// Counts the changes to the set of tables.
    pub(super) table_sets: SequenceNumberCounter,
    pub(super) interrupt: Interrupt,
}

impl Tree {
    /// Creates one if `dir` has none.
    pub(super) fn open(dir: &Path, cache: u64) -> Result<Self, Error> {
        let (table_sets, interrupt) = (SequenceNumberCounter::default(), Interrupt::default());
        // Below the first level, indexes and filters pass through the cache in small parts.
        let lsm = Config::new(dir, table_sets.clone(), SequenceNumberCounter::default())
            .use_cache(Arc::new(Cache::with_capacity_bytes(cache)))
            // Another crate in the build could turn on a compression that other builds cannot read.
            .data_block_compression_policy(CompressionPolicy::disabled())
            .index_block_compression_policy(CompressionPolicy::disabled())
            .index_block_pinning_policy(PinningPolicy::new([true, false]))
            .filter_block_pinning_policy(PinningPolicy::new([true, false]))
            .index_block_partitioning_policy(PartitioningPolicy::new([false, true]))
            .filter_block_partitioning_policy(PartitioningPolicy::new([false, true]))
            .with_compaction_filter_factory(Some(Arc::new(interrupt.clone())))
            .open()
            .map_err(tree_error)?;
        let last = lsm.get_highest_persisted_seqno().unwrap_or(FIRST_COMMIT);
        let (last_commit, last_sealed) = (last.into(), last.into());
        Ok(Self { lsm: RwLock::new(Some(lsm)), last_commit, last_sealed, table_sets, interrupt })
    }

    /// Checks that a row can have this key.
    pub(in crate::store::disk) fn check_key(key: &[u8]) -> Result<(), Error> {
        Limit::Key.check(key.len() as u64, u16::MAX.into())
    }

    pub(in crate::store::disk) fn get(&self, key: &[u8]) -> Result<Option<Slice>, Error> {
        Self::check_key(key)?;
        let lsm = self.lsm()?;
        self.at_last_commit(|bound| lsm.get(key, bound)).map_err(tree_error)
    }

    /// Gives `read` the rows whose key starts with `prefix`.
    pub(in crate::store::disk) fn scan<T>(
        &self,
        prefix: &[u8],
        read: impl FnOnce(Rows<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.scan_after(prefix, None, read)
    }

    /// As [`scan`](Self::scan), without the rows up to the key `after`.
    pub(in crate::store::disk) fn scan_after<T>(
        &self,
        prefix: &[u8],
        after: Option<Slice>,
        read: impl FnOnce(Rows<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (start, end) = prefix_to_range(prefix);
        Self::check_key(prefix)?;
        self.scan_range((after.map_or(start, Bound::Excluded), end), read)
    }

    pub(in crate::store::disk) fn scan_range<T>(
        &self,
        range: (Bound<Slice>, Bound<Slice>),
        read: impl FnOnce(Rows<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let lsm = self.lsm()?;
        let rows = self.at_last_commit(|bound| lsm.range(range.clone(), bound, None));
        read(&mut rows.map(|row| row.into_inner().map_err(tree_error)))
    }

    /// The bytes of the tables, and of the rows that are in no table yet.
    pub(in crate::store::disk) fn size(&self) -> Result<u64, Error> {
        let in_memory = self.lsm()?.active_memtable().size();
        Ok(self.files_size() + in_memory)
    }

    /// The bytes of the tables' files, each of which ends with its metadata. lsm-tree's own figure
    /// leaves out the indexes, which for long keys are larger than the rows.
    pub(super) fn files_size(&self) -> u64 {
        let Ok(lsm) = self.lsm() else { return 0 };
        let set = lsm.current_version();
        let last_blocks = set.iter_tables().map(|table| &table.regions.metadata);
        last_blocks.map(|block| *block.offset() + u64::from(block.size())).sum()
    }

    /// Fails from the moment at which the store starts to close.
    pub(in crate::store::disk) fn ensure_open(&self) -> Result<(), Error> {
        if self.interrupt.is_raised() { Err(Error::Closed) } else { Ok(()) }
    }

    /// Starts over if a flush may have dropped a row that `read` should have seen.
    fn at_last_commit<T>(&self, read: impl Fn(u64) -> T) -> T {
        loop {
            let commit = self.last_commit();
            let found = read(commit + 1);
            if self.last_sealed.load(SeqCst) <= commit {
                return found;
            }
        }
    }

    pub(super) fn last_commit(&self) -> u64 {
        self.last_commit.load(SeqCst)
    }

    pub(super) fn apply(&self, batch: Batch) {
        let Ok(lsm) = self.lsm() else { return };
        let commit = self.last_commit() + 1;
        for (key, value) in batch {
            match value {
                Some(value) => lsm.insert(key, value, commit),
                None => lsm.remove(key, commit),
            };
        }
        self.last_commit.store(commit, SeqCst);
    }

    /// Hands the rows in memory over to the next flush.
    pub(super) fn seal(&self) -> Result<(), Error> {
        let (lsm, commit) = (self.lsm()?, self.last_commit());
        if self.last_sealed.swap(commit, SeqCst) < commit {
            lsm.insert(LAST_COMMIT_ROW, Slice::empty(), commit);
            lsm.rotate_memtable();
        }
        Ok(())
    }

    /// Waits for the reads that have begun.
    pub(super) fn close(&self) {
        self.lsm.write().take();
    }

    pub(super) fn lsm(&self) -> Result<MappedRwLockReadGuard<'_, AnyTree>, Error> {
        RwLockReadGuard::try_map(self.lsm.read(), Option::as_ref).map_err(|_| Error::Closed)
    }
}
