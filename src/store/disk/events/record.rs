//! The bytes of a logged event and of an acknowledgement. `docs/formats.md` describes them.

use crate::{
    protocol::Timestamp,
    store::disk::record::{Body, StreamRef, checksummed, verified},
};

/// The kind of an event that has no value. The others are those of an entry.
const NO_VALUE: u8 = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::store::disk) struct EventRecord<'a> {
    pub(super) at: Timestamp,
    pub(super) deadline: Timestamp,
    pub(super) key: &'a [u8],
    pub(super) value: Option<Body<'a>>,
}

impl<'a> EventRecord<'a> {
    pub(in crate::store::disk) fn encode(&self) -> Vec<u8> {
        let (kind, value) = self.value.map_or((NO_VALUE, Default::default()), Body::encode);
        let (at, deadline) = (self.at.as_millis(), self.deadline.as_millis());
        let key_len = (self.key.len() as u32).to_be_bytes();
        let parts: [&[u8]; _] =
            [&at.to_be_bytes(), &deadline.to_be_bytes(), &key_len, &[kind], self.key, &value];
        checksummed(b"", &parts)
    }

    pub(in crate::store::disk) fn decode(stored: &'a [u8]) -> Option<Self> {
        let (at, rest) = verified(b"", stored)?.split_first_chunk()?;
        let (deadline, rest) = rest.split_first_chunk()?;
        let (key_len, rest) = rest.split_first_chunk()?;
        let (&kind, rest) = rest.split_first()?;
        let (key, value) = rest.split_at_checked(u32::from_be_bytes(*key_len) as usize)?;
        Some(Self {
            at: Timestamp::from_millis(u64::from_be_bytes(*at)),
            deadline: Timestamp::from_millis(u64::from_be_bytes(*deadline)),
            key,
            value: if kind == NO_VALUE { None } else { Some(Body::decode(kind, value)?) },
        })
    }

    pub(super) fn file(&self) -> Option<StreamRef> {
        self.value?.stream()
    }
}

pub(super) fn ack_key(group: &[u8], number: u64) -> Vec<u8> {
    [&(group.len() as u32).to_be_bytes()[..], group, &number.to_be_bytes()].concat()
}
