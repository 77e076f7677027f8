use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    num::NonZeroU64,
    ops::Deref,
    sync::LazyLock,
};

use ahash::RandomState;
use bytemuck::NoUninit;
use bytes::Bytes;

use super::key_buffers::{self, Buffer};

const INLINE: usize = 23;

/// Keyed at random, so that chosen keys cannot pile up in one place.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// What the keys that this crate keeps for itself start with. No text does, as it is not UTF-8. Those
/// keys are left out of [`Kv::keys`](crate::Kv::keys), and make no events.
pub const RESERVED_PREFIX: &[u8] = b"\xff@ttl/";

/// A key: any bytes. Up to 23 are held inline, and a clone never allocates.
///
/// Keys are often secrets, so `Debug` shows only the length. `Display` shows the text.
#[derive(Clone)]
pub struct Key(Repr);

/// The small-bytes crates hold fewer inline, or take two allocations for a longer key, which every
/// read of one would pay for.
#[derive(Clone)]
enum Repr {
    Inline(Words),
    /// With its hash, so that a table grows without a visit to each key's bytes.
    Shared(Buffer, u64),
}

/// The bytes, zeros, and in the last byte one more than the length. As whole words, a key is made,
/// moved, compared and hashed in registers.
#[derive(Clone, Copy, NoUninit, PartialEq)]
#[repr(C)]
struct Words(u64, u64, NonZeroU64);

impl Words {
    #[inline]
    fn new(bytes: &[u8]) -> Self {
        let last = word(bytes, 16) | (bytes.len() as u64 + 1) << 56;
        let last = NonZeroU64::new(last.to_le()).unwrap_or(NonZeroU64::MIN);
        Self(word(bytes, 0).to_le(), word(bytes, 8).to_le(), last)
    }

    #[inline]
    fn len(self) -> usize {
        (u64::from_le(self.2.get()) >> 56) as usize - 1
    }
}

/// The eight bytes from `start` on, with zeros for those that are missing.
#[inline]
fn word(bytes: &[u8], start: usize) -> u64 {
    let rest = bytes.get(start..).unwrap_or_default();
    match (rest.first_chunk(), bytes.last_chunk()) {
        (Some(&whole), _) => u64::from_le_bytes(whole),
        (None, Some(&last)) => u64::from_le_bytes(last).unbounded_shr(64 - 8 * rest.len() as u32),
        (None, None) => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

impl Key {
    /// Copies `bytes` into a key.
    #[inline]
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        match bytes.as_ref() {
            long if long.len() > INLINE => Self::shared(long, &[]),
            short => Self(Repr::Inline(Words::new(short))),
        }
    }

    /// The key that is `first` followed by `second`.
    #[inline]
    pub fn joined(first: &[u8], second: &[u8]) -> Self {
        let len = first.len() + second.len();
        if len > INLINE {
            return Self::shared(first, second);
        }
        let mut bytes = [0; INLINE];
        bytes[..first.len()].copy_from_slice(first);
        bytes[first.len()..len].copy_from_slice(second);
        Self::new(&bytes[..len])
    }

    #[inline]
    fn shared(first: &[u8], second: &[u8]) -> Self {
        let buffer = key_buffers::joined(first, second);
        let hash = HASHER.hash_one(&buffer.slice);
        Self(Repr::Shared(buffer, hash))
    }

    /// A hash for tables in memory, which costs nothing for a long key. It differs in each process.
    #[inline]
    pub fn hash_code(&self) -> u64 {
        match &self.0 {
            Repr::Inline(_) => HASHER.hash_one(self),
            Repr::Shared(_, hash) => *hash,
        }
    }

    /// The key's bytes.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline(words) => &bytemuck::bytes_of(words)[..words.len()],
            Repr::Shared(buffer, _) => &buffer.slice,
        }
    }

    /// As `==`, which takes any bytes and so cannot compare whole words.
    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Repr::Inline(ours), Repr::Inline(theirs)) => ours == theirs,
            (Repr::Shared(ours, _), Repr::Shared(theirs, _)) => ours.slice == theirs.slice,
            _ => false,
        }
    }

    #[inline]
    pub(crate) fn is_too_long(&self) -> bool {
        matches!(&self.0, Repr::Shared(buffer, _) if buffer.slice.len() as u64 > super::MAX_KEY_LEN)
    }

    /// Whether it starts with [`RESERVED_PREFIX`].
    pub fn is_reserved(&self) -> bool {
        self.starts_with(RESERVED_PREFIX)
    }

    /// The key's text, if it is UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self).ok()
    }
}

impl Deref for Key {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl AsRef<[u8]> for Key {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Repr::Inline(Words(first, second, last)) => {
                state.write_u128(u128::from(*first) << 64 | u128::from(*second));
                state.write_u64(last.get());
            }
            Repr::Shared(buffer, _) => buffer.slice.hash(state),
        }
    }
}

impl<T: AsRef<[u8]> + ?Sized> PartialEq<T> for Key {
    #[inline]
    fn eq(&self, other: &T) -> bool {
        self.as_bytes() == other.as_ref()
    }
}

impl Eq for Key {}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_bytes().cmp(other.as_bytes())
    }
}

impl Default for Key {
    fn default() -> Self {
        Self::new([])
    }
}

impl<T: AsRef<[u8]> + ?Sized> From<&T> for Key {
    #[inline]
    fn from(bytes: &T) -> Self {
        Self::new(bytes)
    }
}

impl From<String> for Key {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<Vec<u8>> for Key {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(bytes)
    }
}

impl From<Bytes> for Key {
    fn from(bytes: Bytes) -> Self {
        Self::new(bytes)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({} bytes)", self.len())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(self).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_bytes_of_every_length_and_tells_trailing_zeros_apart() {
        let (counting, zeros): (Vec<u8>, _) = ((200..240).collect(), [0; 40]);
        for len in 0..40 {
            for bytes in [&counting[..len], &zeros[..len]] {
                let (first, second) = bytes.split_at(len / 2);
                assert_eq!(Key::new(bytes).as_bytes(), bytes);
                assert!(Key::joined(first, second).is(&Key::new(bytes)));
                assert_eq!(Key::joined(first, second).hash_code(), Key::new(bytes).hash_code());
                assert!(!Key::joined(bytes, &[0]).is(&Key::new(bytes)));
            }
        }
    }
}
