//! The reads and the writes of an [indexed](super::Kind::Indexed) store.

use super::{Attributes, Error, Key, Value, Version};
use crate::time::Timestamp;

/// The answer to [`Op::Read`](super::Op::Read).
#[derive(Debug)]
pub struct Snapshot {
    /// What is stored under each key, in the order of the request, whether or not it has expired.
    /// The keys need not be read at one instant, since the commit checks them again.
    pub found: Vec<Found>,
    /// The store's time, taken after the reads, if it has a [clock of its own](super::Kind::Indexed).
    pub now: Option<Timestamp>,
}

/// What is stored under one key.
#[derive(Clone, Debug)]
pub enum Found {
    /// Nothing.
    Missing,
    /// An entry.
    Entry(Entry),
    /// Something that cannot be read, with the [`Error::Damaged`] that says why. A commit that does
    /// not check the key must still be able to replace or delete it.
    Damaged(Error),
}

impl From<Option<Entry>> for Found {
    fn from(entry: Option<Entry>) -> Self {
        entry.map_or(Self::Missing, Self::Entry)
    }
}

/// A stored entry.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its attributes, as they were put.
    pub attributes: Attributes,
    /// Its bytes or its stream. It may be left out unless the read asks for payloads.
    pub payload: Option<Value>,
}

/// Checks, events, puts and deletes, which the store applies whole or not at all.
///
/// If a check fails, the store changes nothing and answers `Response::written(false)`. The layer then
/// reads again and makes a new commit.
///
/// A commit changes each key at most once. Its events and its [`Payload::Of`]s name only keys that it
/// checks, and mean those entries as they were checked. Applying the lists in the order of these
/// fields gives that.
#[derive(Clone, Debug)]
pub struct Commit {
    /// What must still be stored.
    pub checks: Vec<Check>,
    /// The expired entries to add to the event log.
    pub events: Vec<NewEvent>,
    /// The entries to store, each in place of any other under its key.
    pub puts: Vec<Put>,
    /// The keys to remove. One that is not there is no error.
    pub deletes: Vec<Key>,
    /// The time for which the commit was made. Its events are logged with it.
    pub now: Timestamp,
    /// The first deadline among the checked entries that were live. A store with a clock of its own
    /// reads that clock once it has locked the keys, and refuses the commit from this time on.
    pub valid_until: Timestamp,
}

impl Commit {
    /// A commit that checks and changes nothing yet.
    pub fn new(now: Timestamp) -> Self {
        Self {
            checks: Vec::new(),
            events: Vec::new(),
            puts: Vec::new(),
            deletes: Vec::new(),
            now,
            valid_until: Timestamp::NEVER,
        }
    }

    /// The keys that it puts or deletes.
    pub fn changed_keys(&self) -> impl Iterator<Item = &Key> {
        self.puts.iter().map(|put| &put.key).chain(&self.deletes)
    }
}

/// One condition of a [`Commit`].
#[derive(Clone, Debug)]
pub struct Check {
    /// The key.
    pub key: Key,
    /// The version that its entry must have, or `None` if it must have no entry.
    pub version: Option<Version>,
}

/// One entry that a [`Commit`] stores.
#[derive(Clone, Debug)]
pub struct Put {
    /// The key.
    pub key: Key,
    /// The attributes. The store indexes their deadline, unless that is `NEVER`, and their tags.
    pub attributes: Attributes,
    /// The payload.
    pub payload: Payload,
}

/// The payload of a [`Put`].
#[derive(Clone, Debug)]
pub enum Payload {
    /// Bytes, or a stream that the store has answered an upload with. Bytes come back as bytes.
    New(Value),
    /// The payload of the entry under this key, which may be the put's own. So a new deadline, a
    /// copy and a move pass no payload through the layer.
    Of(Key),
}

/// An expired entry that a [`Commit`] replaces or removes, and adds to the event log.
#[derive(Clone, Debug)]
pub struct NewEvent {
    /// The entry's key.
    pub key: Key,
    /// The entry's deadline.
    pub deadline: Timestamp,
    /// Whether the event keeps the entry's payload. A stream is never kept.
    pub with_value: bool,
}
