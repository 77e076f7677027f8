//! What both kinds of table need to know of an entry.

use crate::protocol::{Key, Lifespan, Listed, Timestamp, Value};

/// What an entry counts against a bound, beside its key and its value.
const ENTRY_OVERHEAD: u64 = 64;
/// What a stream counts on top of that, for its handle and its list of chunks.
const STREAM_OVERHEAD: u64 = 192;

/// What each tag counts beside its bytes, for its place in the index.
const TAG_OVERHEAD: u64 = 128;

#[inline]
pub(super) fn weight(key: &Key, value: &Value) -> u64 {
    let stream = if value.is_stream() { STREAM_OVERHEAD } else { 0 };
    let labels = value.labels().map_or(0, |labels| {
        labels.as_bytes().len() as u64 + labels.tags().count() as u64 * TAG_OVERHEAD
    });
    key.len() as u64 + value.size() + ENTRY_OVERHEAD + stream + labels
}

#[inline]
pub(super) fn deadline(value: &Value) -> Option<Timestamp> {
    value.lifespan().map(Lifespan::deadline)
}

pub(super) fn listed<'a>(
    entries: impl Iterator<Item = (&'a Key, &'a Value)>,
    prefix: &Key,
) -> Vec<Listed> {
    let wanted = entries.filter(|(key, _)| key.starts_with(prefix));
    wanted.map(|(key, value)| Listed { key: key.clone(), deadline: deadline(value) }).collect()
}
