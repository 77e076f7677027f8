//! The reserved entry beside a key that says who is loading it, and keeps its last loaded value.
//!
//! `docs/formats.md` describes its key and its bytes.

use std::sync::{
    OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use bytes::{Buf, BufMut, Bytes};
use xxhash_rust::xxh3::xxh3_64;

use crate::protocol::{Key, Timestamp};

const VERSION: u8 = 1;
/// A longer key is not repeated as a hash tag, so that its record's key stays within the limit.
const MAX_HASH_TAG: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    /// The last load has ended.
    Idle = 0,
    Loading = 1,
    /// The last load failed, and the source is not asked again for a moment.
    Failed = 2,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Record {
    pub(super) phase: Phase,
    /// When the phase counts as `Idle` again, on the store's clock.
    pub(super) phase_ends: Timestamp,
    /// Random, so that no load can take another's record for its own.
    pub(super) load_id: u64,
    /// The [`digest`] of the last value that a load of the key has stored, or zero.
    pub(super) stored: u64,
    pub(super) stale: Option<Stale>,
}

/// Tells a loaded value from one that was written in its place.
pub(super) fn digest(value: &[u8]) -> u64 {
    xxh3_64(value).max(1)
}

/// A loaded value that is kept past its deadline.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Stale {
    pub(super) deadline: Timestamp,
    pub(super) kept_until: Timestamp,
    pub(super) value: Bytes,
}

impl Record {
    pub(super) fn encode(&self) -> Bytes {
        let mut bytes = vec![VERSION, self.phase as u8];
        bytes.put_u64(self.phase_ends.as_millis());
        bytes.put_u64(self.load_id);
        bytes.put_u64(self.stored);
        if let Some(stale) = &self.stale {
            bytes.put_u64(stale.deadline.as_millis());
            bytes.put_u64(stale.kept_until.as_millis());
            bytes.put_slice(&stale.value);
        }
        bytes.into()
    }

    pub(super) fn decode(mut bytes: Bytes) -> Option<Self> {
        let time = |bytes: &mut Bytes| bytes.try_get_u64().ok().map(Timestamp::from_millis);
        bytes.try_get_u8().ok().filter(|&version| version == VERSION)?;
        let phases = [Phase::Idle, Phase::Loading, Phase::Failed];
        let phase = *phases.get(usize::from(bytes.try_get_u8().ok()?))?;
        let (phase_ends, load_id) = (time(&mut bytes)?, bytes.try_get_u64().ok()?);
        let stored = bytes.try_get_u64().ok()?;
        let times = time(&mut bytes).zip(time(&mut bytes));
        let stale =
            times.map(|(deadline, kept_until)| Stale { deadline, kept_until, value: bytes });
        Some(Self { phase, phase_ends, load_id, stored, stale })
    }
}

/// Whether and where one `Kv` keeps records.
#[derive(Default)]
pub(in crate::client) struct Records {
    pub(super) place: OnceLock<Place>,
    /// Set by the first `stale_if_error`.
    keeps_stale: AtomicBool,
}

pub(in crate::client) struct Place {
    pub(super) is_shared: bool,
    pub(super) prefix: Key,
}

impl Records {
    pub(in crate::client) fn keep_stale(&self) {
        if !self.keeps_stale() {
            self.keeps_stale.store(true, Relaxed);
        }
    }

    #[inline]
    pub(super) fn keeps_stale(&self) -> bool {
        self.keeps_stale.load(Relaxed)
    }

    #[inline]
    pub(super) fn may_be_shared(&self) -> bool {
        self.place.get().is_none_or(|place| place.is_shared)
    }
}

impl Place {
    /// The prefix of the records of all keys that start with `prefix`.
    pub(in crate::client) fn under(&self, prefix: &[u8]) -> Key {
        Key::joined(&self.prefix, prefix)
    }

    /// The record's key has the same hash tag as `key`, so that on a Redis Cluster one `atomic` can
    /// write both.
    pub(super) fn key_for(&self, key: &Key) -> Key {
        if key.contains(&b'{') || key.len() > MAX_HASH_TAG {
            return self.under(&[key.as_bytes(), b"."].concat());
        }
        self.under(&[key.as_bytes(), b"{", key.as_bytes(), b"}"].concat())
    }
}

/// Any bytes decode to a record that round-trips, or not at all.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(input: &[u8]) {
    if let Some(record) = Record::decode(Bytes::copy_from_slice(input)) {
        assert_eq!(Record::decode(record.encode()), Some(record));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_keeps_its_bytes() {
        let stored = Bytes::from_static(
            b"\x01\x02\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\x04\0\0\0\0\0\0\0\x07\0\0\0\0\0\0\0\x05\0\0\0\0\0\0\0\x06old",
        );
        let [phase_ends, deadline, kept_until] = [3, 5, 6].map(Timestamp::from_millis);
        let stale = Some(Stale { deadline, kept_until, value: "old".into() });
        let record = Record { phase: Phase::Failed, phase_ends, load_id: 4, stored: 7, stale };
        assert_eq!(
            (record.encode(), Record::decode(stored.clone())),
            (stored.clone(), Some(record))
        );
        assert!((0..26).all(|len| Record::decode(stored.slice(..len)).is_none()));
    }
}
