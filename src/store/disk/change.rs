//! The changes that share a commit.

use ahash::HashMap;

use super::{
    event::Event,
    folder::Folder,
    record::{Body, Record},
    rows,
    streams::{StreamFile, read_whole},
    transaction::{Previous, Transaction},
};
use crate::protocol::{Commit, Error, Guard, Key, Payload, Value, Version};

/// Roughly what an entry takes beyond its payload and its key, which two rows hold.
const ENTRY_OVERHEAD: u64 = 64;

pub(super) enum Change {
    /// A commit whose large values are in files already.
    Commit(Box<Commit>),
    /// A `Set`, or with no record a `Delete`.
    Guarded {
        key: Key,
        record: Option<Record>,
        guard: Guard,
    },
    Ack {
        group: Key,
        number: u64,
    },
}

impl Change {
    /// Roughly how many bytes it adds to the store. A new deadline and a move add none.
    pub(super) fn added_bytes(&self) -> u64 {
        let entry = |key: &Key, payload| ENTRY_OVERHEAD + 2 * key.len() as u64 + payload;
        match self {
            Self::Commit(commit) => {
                let puts = commit.puts.iter().map(|put| match &put.payload {
                    Payload::New(value) if value.is_stream() => entry(&put.key, 0),
                    Payload::New(value) => entry(&put.key, value.size()),
                    Payload::Of(key) if *key == put.key || commit.deletes.contains(key) => 0,
                    Payload::Of(_) => entry(&put.key, 0),
                });
                puts.sum()
            }
            Self::Guarded { key, record: Some(record), .. } => entry(key, record.body.inline_len()),
            Self::Guarded { record: None, .. } | Self::Ack { .. } => 0,
        }
    }

    /// Gives whether the change's conditions held and it changed something.
    pub(super) fn apply(
        &self,
        transaction: &mut Transaction<'_>,
        folder: &Folder,
    ) -> Result<bool, Error> {
        match self {
            Self::Commit(commit) => apply_commit(commit, transaction, folder),
            Self::Guarded { key, record, guard } => {
                let old = transaction.previous(key)?;
                if !allows(guard, &old, folder)? {
                    return Ok(false);
                }
                record.iter().try_for_each(|record| ensure_file(&record.body, folder))?;
                transaction.replace(key, &old, record.as_ref())?;
                Ok(record.is_some() || !matches!(old, Previous::Missing))
            }
            Self::Ack { group, number } => {
                transaction.remove(rows::lease(group, *number)).map(|()| true)
            }
        }
    }
}

fn apply_commit(
    commit: &Commit,
    transaction: &mut Transaction<'_>,
    folder: &Folder,
) -> Result<bool, Error> {
    let mut checked = HashMap::default();
    for check in &commit.checks {
        let old = transaction.previous(&check.key)?;
        if old.record()?.map(|record| record.attributes.version) != check.version {
            return Ok(false);
        }
        checked.insert(&check.key, old);
    }
    let payload_of = |key: &Key| match checked.get(key) {
        Some(Previous::Entry(record, _)) => record.body.clone().without_envelope(),
        _ => Err(Error::unsupported("a commit that uses an entry which it does not check")),
    };
    for event in &commit.events {
        let value = event.with_value.then(|| payload_of(&event.key)).transpose()?;
        let value = value.filter(|value| value.file().is_none_or(|file| file.is_plain_value));
        let (key, deadline) = (event.key.clone(), event.deadline);
        transaction.append(&Event { logged_at: commit.now, deadline, key, value })?;
    }
    let mut changes = Vec::with_capacity(commit.puts.len() + commit.deletes.len());
    for put in &commit.puts {
        let body = match &put.payload {
            Payload::New(value) => body_of(value.clone())?,
            Payload::Of(key) => payload_of(key)?,
        };
        if let Payload::New(_) = put.payload {
            ensure_file(&body, folder)?;
        }
        changes.push((&put.key, Some(Record { attributes: put.attributes.clone(), body })));
    }
    for (key, new) in changes.into_iter().chain(commit.deletes.iter().map(|key| (key, None))) {
        let old = checked.remove(key).map_or_else(|| transaction.previous(key), Ok)?;
        transaction.replace(key, &old, new.as_ref())?;
    }
    Ok(true)
}

/// The body for bytes, or for a stream that a `Disk` has given out.
pub(super) fn body_of(payload: Value) -> Result<Body, Error> {
    if !payload.is_stream() {
        return payload.into_bytes().map(Body::Bytes);
    }
    payload
        .blob::<StreamFile>()
        .map(|stream| Body::File(stream.file_ref))
        .ok_or_else(foreign_stream)
}

/// Only the writer's thread removes files, so one that exists now stays until the commit.
fn ensure_file(body: &Body, folder: &Folder) -> Result<(), Error> {
    let exists = body.file().is_none_or(|file| folder.stream(file.id).exists());
    if exists { Ok(()) } else { Err(foreign_stream()) }
}

fn foreign_stream() -> Error {
    Error::unsupported("a stream that is gone, or from another store")
}

fn allows(guard: &Guard, old: &Previous, folder: &Folder) -> Result<bool, Error> {
    let Guard::Equals(expected) = guard else {
        return Ok(
            guard.is_always() || guard.allows(old.record()?.map(|_| Value::from("")).as_ref())
        );
    };
    let Some(Record { mut attributes, body }) = old.record()?.cloned() else { return Ok(false) };
    // The version is this store's addition, so a caller's own copy of the value has none.
    attributes.version = expected.attributes().map_or(Version::NONE, |theirs| theirs.version);
    let current = match body {
        Body::Enveloped(bytes) => bytes.into(),
        Body::Bytes(bytes) => Value::from(bytes).with_attributes(attributes),
        Body::File(file) if file.is_plain_value => {
            Value::from(read_whole(folder, file)?).with_attributes(attributes)
        }
        Body::File(file) => StreamFile::placeholder(file).with_attributes(attributes),
    };
    Ok(guard.allows(Some(&current)))
}
