use std::{
    borrow::Borrow,
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
};

use bytes::Bytes;
use hipstr::HipByt;

/// A key: any bytes. Up to 23 are held inline, and a clone never allocates.
///
/// Keys are often secrets, so `Debug` shows only the length. `Display` shows the text.
#[derive(Clone, Default, PartialOrd, Ord)]
pub struct Key(HipByt<'static>);

impl Key {
    /// Copies `bytes` into a key.
    #[inline(always)]
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self(HipByt::from(bytes.as_ref()))
    }

    pub(crate) fn joined(first: &[u8], second: &[u8]) -> Self {
        Self(HipByt::concat_slices(&[first, second]))
    }

    /// The key's bytes.
    #[inline(always)]
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_slice()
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
