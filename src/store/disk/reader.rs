//! Reading entries. Each call blocks, except those that look only at the cache.

use std::sync::Arc;

use super::{
    database::Database,
    record::{Body, Record},
    rows,
    streams::{Release, StreamFile},
};
use crate::protocol::{Attributes, Entry, Error, Found, Key, Value};

pub(super) struct Reader {
    pub(super) database: Arc<Database>,
    pub(super) release: Release,
}

impl Reader {
    /// The answer to a `Get`.
    pub(super) fn value(&self, key: &Key) -> Result<Option<Value>, Error> {
        self.database.hot.fill(key, || {
            Ok(self.load(key)?.map(|loaded| match loaded {
                Loaded::Enveloped(value, _) => value,
                Loaded::Payload(payload, attributes) => payload.with_attributes(attributes),
            }))
        })
    }

    /// One part of the answer to a `Read`.
    pub(super) fn found(&self, key: &Key, with_payload: bool) -> Result<Found, Error> {
        let entry = if with_payload { self.whole_entry(key) } else { self.attributes_alone(key) };
        match entry {
            Err(error @ Error::Damaged { .. }) => Ok(Found::Damaged(error)),
            entry => entry.map(Found::from),
        }
    }

    /// As [`found`](Self::found), if the cache has the key.
    pub(super) fn cached(&self, key: &Key) -> Option<Found> {
        let value = self.database.hot.get(key)?;
        let attributes = value.attributes()?;
        Some(Found::Entry(Entry { attributes, payload: Some(value.open().0) }))
    }

    pub(super) fn attributes_alone(&self, key: &Key) -> Result<Option<Entry>, Error> {
        let stored = self.database.tree.get(&rows::entry(key))?;
        let attributes = stored.map(|stored| Record::decode_attributes(&stored)).transpose()?;
        Ok(attributes.map(|attributes| Entry { attributes, payload: None }))
    }

    fn whole_entry(&self, key: &Key) -> Result<Option<Entry>, Error> {
        Ok(self.load(key)?.map(|loaded| match loaded {
            Loaded::Enveloped(value, attributes) => {
                Entry { attributes, payload: Some(value.open().0) }
            }
            Loaded::Payload(payload, attributes) => Entry { attributes, payload: Some(payload) },
        }))
    }

    fn load(&self, key: &Key) -> Result<Option<Loaded>, Error> {
        let mut missing = None;
        while let Some(Record { attributes, body }) = self.database.record(key)? {
            let file = match body {
                Body::Enveloped(bytes) => {
                    return Ok(Some(Loaded::Enveloped(bytes.into(), attributes)));
                }
                Body::Bytes(bytes) => return Ok(Some(Loaded::Payload(bytes.into(), attributes))),
                Body::File(file) => StreamFile::open(&self.database.folder, file, &self.release)?,
            };
            // An open file outlives its name. If the name is gone, the entry was just replaced.
            if file.exists() || missing.replace(file.file_ref.id) == Some(file.file_ref.id) {
                return Ok(Some(Loaded::Payload(file.into_payload()?, attributes)));
            }
        }
        Ok(None)
    }
}

enum Loaded {
    Enveloped(Value, Attributes),
    Payload(Value, Attributes),
}
