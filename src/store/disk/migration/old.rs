//! Reading the redb database of format 1. `docs/formats.md` describes it.

use std::{fs, path::Path};

use redb::{DatabaseError, ReadOnlyDatabase, ReadTransaction, ReadableDatabase, TableDefinition};

use crate::{
    protocol::{Attributes, Error, Lifespan},
    store::disk::{
        event::Event,
        failure::io_error,
        record::{Body, Record},
    },
};

pub(super) const ENTRIES: TableDefinition<&[u8], &[u8]> = TableDefinition::new("entries");
pub(super) const KEYS: TableDefinition<&[u8], ()> = TableDefinition::new("keys");
pub(super) const EVENTS: TableDefinition<u64, &[u8]> = TableDefinition::new("events");
pub(super) const LOG: TableDefinition<&str, u64> = TableDefinition::new("log");
pub(super) const GROUPS: TableDefinition<&[u8], u64> = TableDefinition::new("groups");
pub(super) const ACKS: TableDefinition<&[u8], ()> = TableDefinition::new("acks");

const CACHE: usize = 16 << 20;

/// Gives `read` the database at `path`, and does not change it.
///
/// redb trusts the pages that it reads, and on a damaged one can panic twice, which aborts the
/// process. So all are verified first. A database that was not closed needs a repair, which is
/// made on a copy at `scratch`.
pub(super) fn read(
    path: &Path,
    scratch: &Path,
    read: impl FnOnce(&ReadTransaction) -> Result<(), Error>,
) -> Result<(), Error> {
    let database = match verifying().open_read_only(path) {
        Err(DatabaseError::RepairAborted) => repaired_copy(path, scratch)?,
        opened => opened.map_err(failure)?,
    };
    read(&database.begin_read().map_err(failure)?)
}

fn repaired_copy(path: &Path, scratch: &Path) -> Result<ReadOnlyDatabase, Error> {
    fs::copy(path, scratch).map_err(io_error)?;
    verifying().open(scratch).map_err(failure)?.close().map_err(failure)?;
    verifying().open_read_only(scratch).map_err(failure)
}

fn verifying() -> redb::Builder {
    let mut builder = redb::Builder::new();
    builder.set_cache_size(CACHE).set_check_integrity_on_open(true);
    builder
}

pub(super) fn failure(error: impl Into<redb::Error>) -> Error {
    use redb::Error as E;
    match error.into() {
        E::Io(error) => io_error(error),
        E::DatabaseAlreadyOpen | E::LockProtocolMismatch => Error::InUse,
        other => Error::damaged(format!("data.redb cannot be read: {other}")),
    }
}

pub(in crate::store::disk) fn decode_entry(key: &[u8], stored: &[u8]) -> Result<Record, Error> {
    let parse = || {
        let (&kind, rest) = verified(key, stored)?.split_first()?;
        let (lifespan, body) = rest.split_first_chunk()?;
        Some((Lifespan::from_bytes(*lifespan), Body::decode(kind, body)?))
    };
    match parse().ok_or_else(|| Error::damaged("an entry of data.redb fails its checksum"))? {
        (_, Body::Enveloped(bytes)) => Record::of_bare_bytes(bytes),
        (lifespan, body) => Ok(Record::with_fresh_version(Attributes::new(lifespan), body)),
    }
}

pub(in crate::store::disk) fn decode_event(stored: &[u8]) -> Option<Event> {
    let (times, rest) = verified(b"", stored)?.split_first_chunk()?;
    let (key_len, rest) = rest.split_first_chunk()?;
    let (&kind, rest) = rest.split_first()?;
    let (key, value) = rest.split_at_checked(u32::from_be_bytes(*key_len) as usize)?;
    Event::of_parts(times, key, kind, value)
}

fn verified<'a>(key: &[u8], stored: &'a [u8]) -> Option<&'a [u8]> {
    let (expected, content) = stored.split_first_chunk()?;
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(key);
    checksum.update(content);
    (u32::from_be_bytes(*expected) == checksum.finalize()).then_some(content)
}
