//! Filling a new database, for a migration or a backup.

use std::{mem, path::Path, sync::Arc};

use super::{
    engine::{Engine, Tree},
    event::Head,
    transaction::Transaction,
};
use crate::protocol::Error;

/// How many bytes of rows share a commit.
const COMMIT_BYTES: usize = 2 << 20;
/// Roughly what a row takes in memory, beyond its key and its value.
const ROW_OVERHEAD: usize = 100;
const CACHE: u64 = 4 << 20;

pub(super) struct Builder<'a> {
    engine: &'a mut Engine,
    transaction: Transaction<'a>,
    tree: &'a Tree,
    bytes: usize,
}

impl Builder<'_> {
    /// Makes a database in `dir`, which must not exist, with the rows that `fill` adds.
    pub(super) fn build(
        dir: &Path,
        fill: impl FnOnce(&mut Builder<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        Engine::create(dir)?;
        let mut engine = Engine::open(dir, CACHE)?;
        let tree = Arc::clone(engine.tree());
        let transaction = Transaction::new(&tree, Head::fresh());
        let mut builder = Builder { engine: &mut engine, transaction, tree: &tree, bytes: 0 };
        fill(&mut builder)?;
        builder.commit()?;
        engine.flush()?;
        engine.close()
    }

    /// Adds the rows that `write` makes, which are about `bytes` long.
    pub(super) fn add(
        &mut self,
        bytes: usize,
        write: impl FnOnce(&mut Transaction<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.transaction.attempt(write)?;
        self.bytes += bytes + ROW_OVERHEAD;
        if self.bytes >= COMMIT_BYTES { self.commit() } else { Ok(()) }
    }

    fn commit(&mut self) -> Result<(), Error> {
        let next = Transaction::new(self.tree, self.transaction.head);
        self.bytes = 0;
        self.engine.commit(mem::replace(&mut self.transaction, next).batch, 0)
    }
}
