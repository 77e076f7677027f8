//! What a download tells of the value that it comes from.

use std::fmt;

use bytes::Bytes;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

/// Tells one content of a key from another, as an `ETag` does. It prints as 32 hex digits.
///
/// It changes when the bytes or the content type do, and is the same in every instance. A stream that
/// is uploaded again gets a new one. It is no cryptographic digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContentTag(u128);

impl fmt::Display for ContentTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// The whole value behind a download. Bytes are hashed only if somebody asks for their tag.
pub(super) enum Content {
    Bytes(Bytes),
    Stream { id: u128, size: u64 },
}

impl Content {
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Stream { size, .. } => *size,
        }
    }

    pub(super) fn tag(&self, content_type: Option<&str>) -> ContentTag {
        let seed = xxh3_64(content_type.unwrap_or_default().as_bytes());
        ContentTag(match self {
            Self::Bytes(bytes) => xxh3_128_with_seed(bytes, seed),
            Self::Stream { id, .. } => xxh3_128_with_seed(&id.to_be_bytes(), !seed),
        })
    }
}
