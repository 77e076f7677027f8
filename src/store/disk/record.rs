//! The bytes of an entry. `docs/formats.md` describes them.

use bytes::Bytes;

use super::engine::Slice;
use crate::protocol::{Attributes, Error, Value, Version};

const ENVELOPED: u8 = 0;
const BYTES: u8 = 1;
const STREAM_1: u8 = 2;
const BYTES_IN_FILE_1: u8 = 3;
const STREAM: u8 = 4;
const BYTES_IN_FILE: u8 = 5;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Record {
    pub(super) attributes: Attributes,
    pub(super) body: Body,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Body {
    /// Bytes that came through no layer, and that a payload with attributes would not give back
    /// exactly, such as an envelope with other spacing.
    Enveloped(Bytes),
    Bytes(Bytes),
    File(FileRef),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct FileRef {
    pub(super) id: u128,
    /// The length of the payload, without checksums.
    pub(super) size: u64,
    /// The one checksum of a file from format 1. Other files have one after each block.
    pub(super) whole_checksum: Option<u32>,
    /// Whether it was stored as plain bytes, and so comes back as bytes.
    pub(super) is_plain_value: bool,
}

impl Body {
    /// Adds its kind and its bytes to `head`.
    pub(super) fn encode_after(&self, head: &[&[u8]]) -> Slice {
        let join =
            |kind: u8, parts: &[&[u8]]| [head, &[&[kind][..]], parts].concat().concat().into();
        match self {
            Self::Enveloped(bytes) => join(ENVELOPED, &[bytes]),
            Self::Bytes(bytes) => join(BYTES, &[bytes]),
            Self::File(file) => {
                let (id, size) = (&file.id.to_be_bytes(), &file.size.to_be_bytes());
                match (file.whole_checksum.map(u32::to_be_bytes), file.is_plain_value) {
                    (Some(checksum), false) => join(STREAM_1, &[id, size, &checksum]),
                    (Some(checksum), true) => join(BYTES_IN_FILE_1, &[id, size, &checksum]),
                    (None, false) => join(STREAM, &[id, size]),
                    (None, true) => join(BYTES_IN_FILE, &[id, size]),
                }
            }
        }
    }

    /// Bytes are copied, so that a value does not keep its whole block in memory.
    pub(super) fn decode(kind: u8, bytes: &[u8]) -> Option<Self> {
        let file = |is_plain_value, has_checksum: bool| {
            let (id, rest) = bytes.split_first_chunk()?;
            let (size, rest) = rest.split_first_chunk()?;
            let (id, size) = (u128::from_be_bytes(*id), u64::from_be_bytes(*size));
            let whole_checksum = rest.try_into().ok().map(u32::from_be_bytes);
            let file = FileRef { id, size, whole_checksum, is_plain_value };
            (rest.len() == if has_checksum { 4 } else { 0 }).then_some(Self::File(file))
        };
        match kind {
            ENVELOPED => Some(Self::Enveloped(Bytes::copy_from_slice(bytes))),
            BYTES => Some(Self::Bytes(Bytes::copy_from_slice(bytes))),
            STREAM_1 | BYTES_IN_FILE_1 => file(kind == BYTES_IN_FILE_1, true),
            STREAM | BYTES_IN_FILE => file(kind == BYTES_IN_FILE, false),
            _ => None,
        }
    }

    pub(super) fn file(&self) -> Option<FileRef> {
        match self {
            Self::File(file) => Some(*file),
            Self::Enveloped(_) | Self::Bytes(_) => None,
        }
    }

    /// The payload alone.
    pub(super) fn without_envelope(self) -> Result<Self, Error> {
        let Self::Enveloped(bytes) = self else { return Ok(self) };
        Value::from(bytes).open().0.into_bytes().map(Self::Bytes)
    }

    /// How many bytes it has in its row, beyond the fixed ones.
    pub(super) fn inline_len(&self) -> u64 {
        match self {
            Self::Enveloped(bytes) | Self::Bytes(bytes) => bytes.len() as u64,
            Self::File(_) => 0,
        }
    }
}

impl Record {
    /// For an entry that no commit has given a version.
    pub(super) fn with_fresh_version(mut attributes: Attributes, body: Body) -> Self {
        attributes.version = Version::fresh();
        Self { attributes, body }
    }

    /// For bytes that came with no attributes beside them. They may have some inside.
    pub(super) fn of_bare_bytes(bytes: Bytes) -> Result<Self, Error> {
        let (payload, attributes) = Value::from(bytes.clone()).open();
        let attributes = attributes.ok_or_else(|| Error::unsupported("a stream as plain bytes"))?;
        let comes_back = payload.clone().with_attributes(attributes.clone()).into_bytes()? == bytes;
        let body =
            if comes_back { Body::Bytes(payload.into_bytes()?) } else { Body::Enveloped(bytes) };
        Ok(Self::with_fresh_version(attributes, body))
    }

    pub(super) fn encode(&self) -> Slice {
        let attributes = self.attributes.to_bytes();
        self.body.encode_after(&[&(attributes.len() as u32).to_be_bytes(), &attributes])
    }

    pub(super) fn decode(stored: &[u8]) -> Result<Self, Error> {
        let (attributes, body) = split(stored)?;
        let body = body.split_first().and_then(|(&kind, bytes)| Body::decode(kind, bytes));
        Ok(Self { attributes, body: body.ok_or_else(senseless)? })
    }

    pub(super) fn decode_attributes(stored: &[u8]) -> Result<Attributes, Error> {
        Ok(split(stored)?.0)
    }
}

fn split(stored: &[u8]) -> Result<(Attributes, &[u8]), Error> {
    let parse = || {
        let (len, rest) = stored.split_first_chunk()?;
        let (attributes, body) = rest.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        Some((Attributes::from_bytes(attributes)?, body))
    };
    parse().ok_or_else(senseless)
}

fn senseless() -> Error {
    Error::damaged("an entry makes no sense")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Lifespan, Timestamp};

    #[test]
    fn a_record_of_each_kind_round_trips() {
        let file = |whole_checksum, is_plain_value| {
            Body::File(FileRef { id: 7 << 70, size: 9, whole_checksum, is_plain_value })
        };
        let inline = [Body::Enveloped("raw".into()), Body::Bytes(Bytes::new())];
        let files =
            [file(None, false), file(None, true), file(Some(3), false), file(Some(3), true)];
        for body in inline.into_iter().chain(files) {
            let attributes = Attributes::new(Lifespan::until(Timestamp::from_millis(5)));
            let record = Record::with_fresh_version(attributes, body);
            assert_eq!(Record::decode(&record.encode()).unwrap(), record);
        }
    }
}
