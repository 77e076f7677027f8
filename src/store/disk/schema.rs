//! The tables of the database. `docs/formats.md` describes them.

use redb::{TableDefinition, WriteTransaction};

use super::failure::Failure;

/// Key to [`Record`](super::record::Record).
pub(super) const ENTRIES: TableDefinition<&[u8], &[u8]> = TableDefinition::new("entries");
/// The keys of [`ENTRIES`] again, which tells an entry lost to damage from one that is not there.
pub(super) const KEYS: TableDefinition<&[u8], ()> = TableDefinition::new("keys");
/// A deadline followed by its key.
pub(super) const DUE: TableDefinition<&[u8], ()> = TableDefinition::new("due");
/// The id of a stream's file, to the number of entries and events that use it.
pub(super) const STREAMS: TableDefinition<u128, u64> = TableDefinition::new("streams");
/// How many commits there have been.
pub(super) const COMMITS: TableDefinition<(), u64> = TableDefinition::new("commits");

/// An event's number, to its record.
pub(super) const EVENTS: TableDefinition<u64, &[u8]> = TableDefinition::new("events");
/// The log's id, its settings and the number of its next event, by name.
pub(super) const LOG: TableDefinition<&str, u64> = TableDefinition::new("log");
/// A group's name, to the first event that it still needs.
pub(super) const GROUPS: TableDefinition<&[u8], u64> = TableDefinition::new("groups");
/// The events from there on that a group has acknowledged.
pub(super) const ACKS: TableDefinition<&[u8], ()> = TableDefinition::new("acks");

/// Every table is there from the start, so a missing one is damage and never reads as empty.
pub(super) fn create(transaction: &WriteTransaction) -> Result<(), Failure> {
    for table in [KEYS, DUE, ACKS] {
        transaction.open_table(table)?;
    }
    transaction.open_table(ENTRIES)?;
    transaction.open_table(STREAMS)?;
    transaction.open_table(COMMITS)?;
    transaction.open_table(EVENTS)?;
    transaction.open_table(LOG)?;
    transaction.open_table(GROUPS)?;
    Ok(())
}
