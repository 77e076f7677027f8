//! The keys of the rows. Their first byte tells what they hold, as `docs/formats.md` describes.

use super::engine::Slice;
use crate::protocol::{Attributes, Key, Timestamp};

pub(super) const DUE: &[u8] = b"d";
pub(super) const ENTRIES: &[u8] = b"e";
pub(super) const FILES: &[u8] = b"f";
pub(super) const GROUPS: &[u8] = b"g";
pub(super) const LOG_HEAD: &[u8] = b"h";
pub(super) const SPARED: &[u8] = b"k";
const EVENTS: &[u8] = b"l";
const LEASES: &[u8] = b"p";
pub(super) const LOG_SETTINGS: &[u8] = b"s";
pub(super) const TAGS: &[u8] = b"t";

pub(super) fn entry(key: &[u8]) -> Slice {
    join(&[ENTRIES, key])
}

pub(super) fn due(deadline: u64, key: &[u8]) -> Slice {
    join(&[DUE, &deadline.to_be_bytes(), key])
}

pub(super) fn split_due(row: &[u8]) -> Option<(Timestamp, Key)> {
    let (deadline, key) = row.strip_prefix(DUE)?.split_first_chunk()?;
    Some((Timestamp::from_millis(u64::from_be_bytes(*deadline)), Key::new(key)))
}

pub(super) fn tagged(tag: &[u8], key: &[u8]) -> Slice {
    join(&[TAGS, &(tag.len() as u32).to_be_bytes(), tag, key])
}

/// The key of the entry that a row of the due index or of the tag index stands for.
pub(super) fn indexed_key(row: &[u8]) -> Option<&[u8]> {
    let Some(tagged) = row.strip_prefix(TAGS) else { return row.strip_prefix(DUE)?.get(8..) };
    let (len, rest) = tagged.split_first_chunk()?;
    rest.get(u32::from_be_bytes(*len) as usize..)
}

/// The rows that an entry has in the due index and the tag index.
pub(super) fn of_indexes(key: &[u8], attributes: &Attributes) -> Vec<Slice> {
    let deadline = Some(attributes.deadline()).filter(|&deadline| deadline != Timestamp::NEVER);
    let tags = attributes.labels.tags().map(|tag| tagged(tag, key));
    deadline.map(|deadline| due(deadline.as_millis(), key)).into_iter().chain(tags).collect()
}

pub(super) fn file(id: u128) -> Slice {
    join(&[FILES, &id.to_be_bytes()])
}

pub(super) fn event(number: u64) -> Slice {
    join(&[EVENTS, &number.to_be_bytes()])
}

pub(super) fn spared(number: u64) -> Slice {
    join(&[SPARED, &number.to_be_bytes()])
}

pub(super) fn group(name: &[u8]) -> Slice {
    join(&[GROUPS, name])
}

pub(super) fn leases_of(group: &[u8]) -> Slice {
    join(&[LEASES, &(group.len() as u32).to_be_bytes(), group])
}

pub(super) fn lease(group: &[u8], number: u64) -> Slice {
    join(&[&leases_of(group), &number.to_be_bytes()])
}

/// The number that a key or a value ends with.
pub(super) fn number(bytes: &[u8]) -> u64 {
    bytes.last_chunk().copied().map_or(0, u64::from_be_bytes)
}

fn join(parts: &[&[u8]]) -> Slice {
    parts.concat().into()
}
