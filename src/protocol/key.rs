use std::{
    borrow::Borrow,
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

use bytes::Bytes;

const INLINE: usize = 22;

/// A key: any bytes. Up to 22 are held inline, and a clone never allocates.
///
/// Keys are often secrets, so `Debug` shows only the length. `Display` shows the text.
#[derive(Clone)]
pub struct Key(Repr);

/// The small-bytes crates hold fewer inline, or take two allocations for a longer key, which every
/// read of one would pay for.
#[derive(Clone)]
enum Repr {
    Inline(u8, [u8; INLINE]),
    Shared(Arc<[u8]>),
}

impl Key {
    /// Copies `bytes` into a key.
    #[inline(always)]
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        match bytes.as_ref() {
            long if long.len() > INLINE => Self(Repr::Shared(long.into())),
            short => Self::joined(short, &[]),
        }
    }

    #[inline(always)]
    pub(crate) fn joined(first: &[u8], second: &[u8]) -> Self {
        let len = first.len() + second.len();
        if len > INLINE {
            return Self(Repr::Shared(first.iter().chain(second).copied().collect()));
        }
        let mut bytes = [0; INLINE];
        bytes[..first.len()].copy_from_slice(first);
        bytes[first.len()..len].copy_from_slice(second);
        Self(Repr::Inline(len as u8, bytes))
    }

    /// The key's bytes.
    #[inline(always)]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline(len, bytes) => &bytes[..usize::from(*len)],
            Repr::Shared(bytes) => bytes,
        }
    }

    /// The key's text, if it is UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self).ok()
    }
}

impl Deref for Key {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl AsRef<[u8]> for Key {
    #[inline(always)]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Hash for Key {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
    }
}

impl<T: AsRef<[u8]> + ?Sized> PartialEq<T> for Key {
    #[inline(always)]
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
    #[inline(always)]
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
