//! The bytes of a logged event and of the log's head. `docs/formats.md` describes them.

use super::{
    engine::{Slice, Tree},
    record::{Body, FileRef},
    rows,
};
use crate::protocol::{Error, Key, LogSize, Timestamp, Version};

/// The kind of an event that has no value. The others are those of an entry.
const NO_VALUE: u8 = 0;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Event {
    pub(super) logged_at: Timestamp,
    pub(super) deadline: Timestamp,
    pub(super) key: Key,
    /// Never [`Body::Enveloped`].
    pub(super) value: Option<Body>,
}

impl Event {
    pub(super) fn encode(&self) -> Slice {
        let times = [self.logged_at, self.deadline].map(|time| time.as_millis().to_be_bytes());
        let head = [times.as_flattened(), &(self.key.len() as u32).to_be_bytes(), &self.key];
        match &self.value {
            Some(value) => value.encode_after(&head),
            None => [&head.concat()[..], &[NO_VALUE]].concat().into(),
        }
    }

    pub(super) fn decode(stored: &[u8]) -> Option<Self> {
        let (times, rest) = stored.split_first_chunk()?;
        let (key_len, rest) = rest.split_first_chunk()?;
        let (key, rest) = rest.split_at_checked(u32::from_be_bytes(*key_len) as usize)?;
        let (&kind, value) = rest.split_first()?;
        Self::of_parts(times, key, kind, value)
    }

    pub(super) fn of_parts(times: &[u8; 16], key: &[u8], kind: u8, value: &[u8]) -> Option<Self> {
        let [logged_at, deadline] =
            [&times[..8], &times[8..]].map(|time| Timestamp::from_millis(rows::number(time)));
        let value = if kind == NO_VALUE { None } else { Some(Body::decode(kind, value)?) };
        Some(Self { logged_at, deadline, key: Key::new(key), value })
    }

    pub(super) fn file(&self) -> Option<FileRef> {
        self.value.as_ref()?.file()
    }

    pub(super) fn size(&self) -> LogSize {
        let value = self.value.as_ref().map_or(0, Body::inline_len);
        let file = self.file().map_or(0, |file| file.size);
        LogSize { events: 1, bytes: self.key.len() as u64 + value + file }
    }
}

/// The fields of [`LogStatus`](crate::protocol::LogStatus) that change with the events.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Head {
    pub(super) id: u64,
    pub(super) first: u64,
    pub(super) next: u64,
    pub(super) size: LogSize,
}

impl Head {
    /// The head of a new log.
    pub(super) fn fresh() -> Self {
        Self { id: Version::fresh().0, first: 0, next: 0, size: LogSize::default() }
    }

    pub(super) fn encode(self) -> Slice {
        let fields = [self.id, self.first, self.next, self.size.events, self.size.bytes];
        fields.map(u64::to_be_bytes).as_flattened().into()
    }

    pub(super) fn read(tree: &Tree) -> Result<Option<Self>, Error> {
        let Some(stored) = tree.get(rows::LOG_HEAD)? else { return Ok(None) };
        let fields: Vec<u64> = stored.chunks(8).map(rows::number).collect();
        let [id, first, next, events, bytes] = fields[..] else {
            return Err(Error::damaged("the head of the event log makes no sense"));
        };
        Ok(Some(Self { id, first, next, size: LogSize { events, bytes } }))
    }
}
