//! Sorted rows with atomic, durable commits: lsm-tree, the storage engine of fjall, behind a journal.
//!
//! fjall's own journal does not suit values that have to go. It keeps them until 64 MB more have
//! been written, cuts itself short at damage as if a write were torn, and refuses all writes once one
//! has met a full disk.

pub(super) mod batch;
mod checks;
mod compactor;
mod interrupt;
mod journal;
mod manifest;
mod tables;
mod tree;

use std::{fs::File, path::Path, sync::Arc, time::Duration};

pub(super) use lsm_tree::Slice;

pub(super) use self::{batch::Batch, tree::Tree};
use self::{
    compactor::{Compactor, PURGED},
    journal::Journal,
    tables::Tables,
};
use super::{
    failure::io_error,
    files::{create_private_dir, sync_dir},
};
use crate::protocol::Error;

/// The journal is flushed to a table at this size, which bounds memory and the time to open.
const JOURNAL_LIMIT: u64 = 4 << 20;
/// From this many unmerged flushes on, writes wait for the compactor.
const SLOW_AT_UNMERGED: usize = 24;
/// The same during a purge, which may take minutes and merges no new flush.
const SLOW_AT_UNMERGED_IN_PURGE: usize = 200;
/// The most unmerged flushes. lsm-tree counts them in one byte.
const MAX_UNMERGED: usize = 240;
/// A purge is due once a third of the bytes are garbage, and at least this many.
const MIN_GARBAGE: u64 = 64 << 10;
/// A purge is also due once the last was this long ago, if there is any garbage.
const PURGE_INTERVAL: Duration = Duration::from_secs(3600);
/// How long a write waits for the compactor.
const PATIENCE: Duration = Duration::from_secs(1);

/// The side that writes. Readers share its [`Tree`].
pub(super) struct Engine {
    tables: Arc<Tables>,
    journal: Journal,
    compactor: Compactor,
}

impl Engine {
    /// Makes an empty engine in `dir`, which must not exist.
    pub(super) fn create(dir: &Path) -> Result<(), Error> {
        create_private_dir(dir)?;
        Tree::open(dir, 0)?;
        Journal::create(dir)?;
        File::create(dir.join(PURGED)).map_err(io_error)?;
        sync_dir(dir)
    }

    pub(super) fn open(dir: &Path, cache: u64) -> Result<Self, Error> {
        checks::check_files(dir)?;
        let tree = Tree::open(dir, cache)?;
        let journal = Journal::open(dir, tree.last_commit(), |batch| tree.apply(batch))?;
        let tables = Arc::new(Tables::new(tree, dir.to_owned()));
        let garbage = tables.estimate_garbage() + journal.len();
        Ok(Self { compactor: Compactor::start(Arc::clone(&tables), garbage)?, tables, journal })
    }

    pub(super) fn tree(&self) -> &Arc<Tree> {
        &self.tables.tree
    }

    /// Applies `batch`, which makes `garbage` bytes of rows useless. It is durable before a read
    /// sees it, and has no effect after any error but `OutcomeUnknown`.
    pub(super) fn commit(&mut self, batch: Batch, garbage: u64) -> Result<(), Error> {
        if self.journal.len() >= JOURNAL_LIMIT {
            self.flush()?;
        }
        self.journal.append(self.tree().last_commit() + 1, &batch)?;
        self.tree().apply(batch);
        self.compactor.state().garbage += garbage;
        Ok(())
    }

    /// Moves the journal's commits into a table.
    pub(super) fn flush(&mut self) -> Result<(), Error> {
        if self.journal.len() > 0 {
            self.wait_for_merges()?;
            self.tables.flush()?;
            self.compactor.wake();
        }
        self.journal.clear()
    }

    fn wait_for_merges(&self) -> Result<(), Error> {
        let slow_at = || match self.compactor.state().is_purging() {
            true => SLOW_AT_UNMERGED_IN_PURGE,
            false => SLOW_AT_UNMERGED,
        };
        while self.tables.unmerged() >= slow_at() && self.tree().ensure_open().is_ok() {
            self.compactor.wake();
            self.compactor.wait_until_idle(PATIENCE / 10);
            if self.compactor.state().failure.is_some() {
                break;
            }
        }
        if self.tables.unmerged() < MAX_UNMERGED {
            return Ok(());
        }
        Err(self.compactor.state().failure.clone().unwrap_or(Error::Closed))
    }

    /// Whether [`purge_if_due`](Self::purge_if_due) may find work without another commit.
    pub(super) fn has_garbage(&self) -> bool {
        self.compactor.state().garbage > 0
    }

    pub(super) fn purge_if_due(&mut self) {
        let size = self.rows_size();
        let state = self.compactor.state();
        let is_much = state.garbage >= MIN_GARBAGE.max(size / 3);
        let is_old = !state.purged_at.elapsed().is_ok_and(|age| age < PURGE_INTERVAL);
        let is_due = (is_much || is_old) && state.garbage > 0 && !state.is_resting();
        drop(state);
        if is_due {
            self.purge();
        }
    }

    fn purge(&mut self) {
        if !self.compactor.state().is_purging() && self.flush().is_ok() {
            self.compactor.purge();
        }
    }

    /// Whether the disk would still have room for a purge with `bytes` more in the journal. If not,
    /// it first gives back what space it can.
    pub(super) fn make_room(&mut self, bytes: u64) -> bool {
        if self.has_room(bytes) {
            return true;
        }
        let size = self.rows_size();
        let state = self.compactor.state();
        let has_just_failed = state.failure.is_some() && state.is_resting();
        let is_worth_a_purge = state.garbage >= MIN_GARBAGE.max(size / 16) && !has_just_failed;
        drop(state);
        if is_worth_a_purge {
            self.purge();
            self.compactor.wait_until_idle(PATIENCE);
        } else if self.journal.len() >= MIN_GARBAGE {
            let _ = self.flush();
        }
        self.has_room(bytes)
    }

    /// A purge writes all rows again before it removes the old tables.
    fn has_room(&self, bytes: u64) -> bool {
        let needed = self.tree().files_size() + 2 * self.journal.len() + bytes;
        let free = fs4::available_space(&self.tables.dir).unwrap_or(u64::MAX);
        free >= needed || free + self.tables.unfinished_size() >= needed
    }

    fn rows_size(&self) -> u64 {
        self.tables.rows_size() + self.journal.len()
    }

    /// Leaves the journal empty if there is room, so that damage cannot pass for a torn write.
    pub(super) fn close(mut self) -> Result<(), Error> {
        self.compactor.stop();
        let flushed = self.flush();
        self.tree().close();
        match flushed {
            Err(Error::Full | Error::Damaged { .. } | Error::Closed) => Ok(()),
            other => other,
        }
    }
}
