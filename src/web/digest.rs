//! Names of a fixed size for text that clients choose, which may be long or secret.

use std::{fmt, io::Write};

use sha2::{Digest as _, Sha256};

use crate::protocol::{Key, RESERVED_PREFIX};

/// The first 128 bits of a SHA-256. It is shown as 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Digest(u128);

impl Digest {
    /// Each part is hashed after its length, so `["ab", "c"]` and `["a", "bc"]` differ.
    pub(super) fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.len() as u64).to_be_bytes());
            hasher.update(part);
        }
        let hash = hasher.finalize();
        Self(u128::from_be_bytes(std::array::from_fn(|index| hash[index])))
    }

    /// A reserved key, which no keyspace can overlap and which makes no expiry event.
    pub(super) fn key(self, folder: &str) -> Key {
        let mut key = Vec::with_capacity(64);
        key.extend(RESERVED_PREFIX);
        // Writing to a `Vec` cannot fail.
        let _ = write!(key, "{folder}/{self}");
        key.into()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}
