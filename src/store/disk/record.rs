//! The bytes of an entry. `docs/formats.md` describes them.

use std::borrow::Cow;

use bytes::Bytes;

use crate::protocol::{Error, Key, Lifespan, Timestamp, Value};

/// Bytes that came with no lifespan beside them.
const RAW: u8 = 0;
const BYTES: u8 = 1;
const STREAM: u8 = 2;
const BYTES_IN_FILE: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Record<'a> {
    pub(super) lifespan: Lifespan,
    pub(super) body: Body<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Body<'a> {
    Raw(&'a [u8]),
    Bytes(&'a [u8]),
    Stream(StreamRef),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct StreamRef {
    pub(super) id: u128,
    pub(super) size: u64,
    pub(super) checksum: u32,
    /// Whether it was stored as plain bytes, so that its event has the value.
    pub(super) is_plain_value: bool,
}

impl<'a> Body<'a> {
    /// Its kind and its bytes.
    pub(super) fn encode(self) -> (u8, Cow<'a, [u8]>) {
        match self {
            Self::Raw(bytes) => (RAW, bytes.into()),
            Self::Bytes(bytes) => (BYTES, bytes.into()),
            Self::Stream(StreamRef { id, size, checksum, is_plain_value }) => {
                let parts = [&id.to_be_bytes()[..], &size.to_be_bytes(), &checksum.to_be_bytes()];
                (if is_plain_value { BYTES_IN_FILE } else { STREAM }, parts.concat().into())
            }
        }
    }

    pub(super) fn decode(kind: u8, bytes: &'a [u8]) -> Option<Self> {
        Some(match kind {
            RAW => Self::Raw(bytes),
            BYTES => Self::Bytes(bytes),
            STREAM | BYTES_IN_FILE => {
                let (id, rest) = bytes.split_first_chunk()?;
                let (size, checksum) = rest.split_first_chunk()?;
                Self::Stream(StreamRef {
                    id: u128::from_be_bytes(*id),
                    size: u64::from_be_bytes(*size),
                    checksum: u32::from_be_bytes(checksum.try_into().ok()?),
                    is_plain_value: kind == BYTES_IN_FILE,
                })
            }
            _ => return None,
        })
    }

    pub(super) fn stream(self) -> Option<StreamRef> {
        match self {
            Self::Stream(stream) => Some(stream),
            _ => None,
        }
    }
}

impl<'a> Record<'a> {
    pub(super) fn encode(&self, key: &[u8]) -> Vec<u8> {
        let (kind, body) = self.body.encode();
        checksummed(key, &[&[kind], &self.lifespan.to_bytes(), &body])
    }

    pub(super) fn decode(key: &[u8], stored: &'a [u8]) -> Result<Self, Error> {
        let parse = || {
            let (&kind, rest) = verified(key, stored)?.split_first()?;
            let (lifespan, body) = rest.split_first_chunk()?;
            Some(Self {
                lifespan: Lifespan::from_bytes(*lifespan),
                body: Body::decode(kind, body)?,
            })
        };
        parse().ok_or_else(|| Error::damaged("an entry fails its checksum"))
    }

    /// Roughly what it takes in the database, where three tables hold its key.
    pub(super) fn size(&self, key: &[u8]) -> i64 {
        const BOOKKEEPING: usize = 55;
        (3 * key.len() + self.body.encode().1.len() + BOOKKEEPING) as i64
    }

    /// The value, if it is not a stream.
    pub(super) fn to_value(self) -> Result<Value, StreamRef> {
        match self.body {
            Body::Raw(bytes) => Ok(Bytes::copy_from_slice(bytes).into()),
            Body::Bytes(bytes) => Ok(Value::expiring(Bytes::copy_from_slice(bytes), self.lifespan)),
            Body::Stream(stream) => Err(stream),
        }
    }
}

/// Joins `parts` behind a checksum of `key` and them. redb checks its own only when it
/// repairs a file.
pub(super) fn checksummed(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let mut stored = [&[&[0; 4][..]], parts].concat().concat();
    let checksum = checksum_of(key, &stored[4..]);
    stored[..4].copy_from_slice(&checksum.to_be_bytes());
    stored
}

pub(super) fn verified<'a>(key: &[u8], stored: &'a [u8]) -> Option<&'a [u8]> {
    let (checksum, content) = stored.split_first_chunk()?;
    (u32::from_be_bytes(*checksum) == checksum_of(key, content)).then_some(content)
}

fn checksum_of(key: &[u8], content: &[u8]) -> u32 {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(key);
    checksum.update(content);
    checksum.finalize()
}

/// A key's place in the due index, unless it never ends.
pub(super) fn due_key(deadline: Timestamp, key: &Key) -> Option<Vec<u8>> {
    (deadline != Timestamp::NEVER).then(|| [&deadline.as_millis().to_be_bytes()[..], key].concat())
}

pub(super) fn split_due_key(due: &[u8]) -> Option<(Timestamp, Key)> {
    let (deadline, key) = due.split_first_chunk()?;
    Some((Timestamp::from_millis(u64::from_be_bytes(*deadline)), Key::new(key)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_round_trips_and_any_damage_is_an_error() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..3000 {
            let bytes: Vec<u8> = (0..rng.usize(..60)).map(|_| rng.u8(..)).collect();
            let stream = StreamRef {
                id: rng.u128(..),
                size: rng.u64(..),
                checksum: rng.u32(..),
                is_plain_value: rng.bool(),
            };
            let body =
                [Body::Raw(&bytes), Body::Bytes(&bytes), Body::Stream(stream)][rng.usize(..3)];
            let lifespan = Lifespan::from_bytes(std::array::from_fn(|_| rng.u8(..2)));
            let record = Record { lifespan, body };
            let mut stored = record.encode(b"key");
            assert_eq!(Record::decode(b"key", &stored).unwrap(), record);
            assert!(Record::decode(b"kez", &stored).is_err());

            let at = rng.usize(..stored.len());
            assert!(Record::decode(b"key", &stored[..at]).is_err());
            stored[at] ^= 1 << rng.u8(..8);
            assert!(Record::decode(b"key", &stored).is_err());
            assert!(Record::decode(b"key", &bytes).is_err());
        }
    }
}
