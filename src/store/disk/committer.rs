//! Making transactions durable, also on a full disk.

use std::sync::Arc;

use super::{
    change::Change,
    database::Database,
    engine::{Batch, Engine},
    event::Head,
    reserve::Reserve,
    rows,
    transaction::Transaction,
};
use crate::protocol::{Error, Key};

/// Room for the journal to grow, and for a table's index.
const SPARE_BYTES: u64 = 256 << 10;

pub(super) struct Committer {
    pub(super) database: Arc<Database>,
    pub(super) engine: Engine,
    /// The head of the event log, as of the last commit.
    pub(super) head: Head,
    /// Rows that need no sync of their own. They go with the next commit, and only opening reads them.
    pub(super) deferred: Batch,
    /// The files that may have lost their last use.
    pub(super) released: Vec<u128>,
    reserve: Reserve,
}

impl Committer {
    pub(super) fn new(database: Arc<Database>, engine: Engine) -> Result<Self, Error> {
        let mut deferred = Batch::new();
        let head = Head::read(&database.tree)?.unwrap_or_else(|| {
            let head = Head::fresh();
            deferred.insert(rows::LOG_HEAD.into(), Some(head.encode()));
            head
        });
        let reserve = Reserve::new(database.folder.open_reserve()?);
        Ok(Self { database, engine, head, deferred, released: Vec::new(), reserve })
    }

    /// Commits `changes` together. If one change fails, the others are still committed.
    pub(super) fn apply(&mut self, changes: &[Change]) -> Vec<Result<bool, Error>> {
        let added: u64 = changes.iter().map(Change::added_bytes).sum();
        let database = Arc::clone(&self.database);
        let results = self.make_room(added).and_then(|()| {
            self.transact(added == 0, |transaction| {
                let mut apply = |change: &Change| {
                    transaction.attempt(|transaction| change.apply(transaction, &database.folder))
                };
                Ok(changes.iter().map(&mut apply).collect())
            })
        });
        match results {
            Err(Error::Full) if changes.len() > 1 => {
                let halves = <[_; 2]>::from(changes.split_at(changes.len() / 2));
                halves.into_iter().flat_map(|half| self.apply(half)).collect()
            }
            results => results.unwrap_or_else(|error| vec![Err(error); changes.len()]),
        }
    }

    /// Commits what `work` writes, which must not make the store larger. It may use the reserve.
    pub(super) fn commit<T>(
        &mut self,
        work: impl FnMut(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.transact(true, work)
    }

    pub(super) fn save_deferred(&mut self) -> Result<(), Error> {
        if self.deferred.is_empty() {
            return Ok(());
        }
        let head = self.head.encode();
        self.commit(|transaction| transaction.insert(rows::LOG_HEAD.into(), head.clone()))
    }

    fn make_room(&mut self, added: u64) -> Result<(), Error> {
        if added > 0 {
            // The bytes go into the journal, into a table, and into that table's replacement.
            if !self.engine.make_room(3 * added + SPARE_BYTES + self.reserve.shortfall()) {
                return Err(Error::Full);
            }
            self.reserve.refill();
        }
        Ok(())
    }

    fn transact<T>(
        &mut self,
        may_use_reserve: bool,
        mut work: impl FnMut(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let database = Arc::clone(&self.database);
        loop {
            let mut transaction = Transaction::new(&database.tree, self.head);
            let result = work(&mut transaction)?;
            match self.write(transaction) {
                Err(Error::Full) if may_use_reserve && self.reserve.draw() => {}
                written => return written.map(|()| result),
            }
        }
    }

    fn write(&mut self, transaction: Transaction<'_>) -> Result<(), Error> {
        let Transaction { mut batch, head, garbage, mut released, .. } = transaction;
        if head != self.head {
            batch.insert(rows::LOG_HEAD.into(), Some(head.encode()));
        }
        if batch.is_empty() {
            return Ok(());
        }
        for (row, value) in &self.deferred {
            batch.entry(row.clone()).or_insert_with(|| value.clone());
        }
        for key in batch.keys().filter_map(|row| row.strip_prefix(rows::ENTRIES)) {
            self.database.hot.begin_write(&Key::new(key));
        }
        let first_due =
            batch.iter().find(|(row, value)| row.starts_with(rows::DUE) && value.is_some());
        let first_due = first_due.map(|(row, _)| row.clone());
        let written = self.engine.commit(batch, garbage);
        self.database.hot.end_writes();
        written?;
        first_due.into_iter().for_each(|row| self.database.due.note_added(row));
        self.head = head;
        self.deferred.clear();
        self.released.append(&mut released);
        Ok(())
    }
}
