//! The names of objects, and what the store below holds in place of a stream. `docs/formats.md`
//! describes both.

use bytes::{Buf, Bytes};
use object_store::path::Path;

use crate::protocol::{Error, Key, RESERVED_PREFIX};

/// Starts with a byte that no UTF-8 text holds.
const MAGIC: &[u8] = b"\xff@obj\0";
/// A plain value that starts with [`MAGIC`] follows, so that no caller's bytes pass for a pointer.
const ESCAPED: u8 = 0;
const POINTER: u8 = 1;

/// The random ids of a stream and of the store that it belongs to.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Name {
    pub(super) store: u128,
    pub(super) stream: u128,
}

impl Name {
    pub(super) fn folder(store: u128) -> Path {
        format!("tower-ttl/{store:032x}").into()
    }

    pub(super) fn object(self, index: u64) -> Path {
        Self::folder(self.store).join(format!("{:032x}-{index}", self.stream))
    }

    /// Undoes [`object`](Self::object). Any other path gives `None`.
    pub(super) fn of_object(store: u128, path: &Path) -> Option<(Self, u64)> {
        let (stream, index) = path.filename()?.split_once('-')?;
        let name = Self { store, stream: u128::from_str_radix(stream, 16).ok()? };
        index.parse().ok().filter(|&index| name.object(index) == *path).map(|index| (name, index))
    }

    /// What each entry that points to the stream carries.
    pub(super) fn tag(self) -> Key {
        Key::joined(RESERVED_PREFIX, format!("objects/{:032x}", self.stream).as_bytes())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub(super) name: Name,
    pub(super) size: u64,
    /// The size of every object but the last. Never zero.
    pub(super) object_size: u64,
}

impl Pointer {
    pub(super) fn to_bytes(self) -> Bytes {
        let ids = [self.name.store, self.name.stream].map(u128::to_be_bytes);
        let sizes = [self.size, self.object_size].map(u64::to_be_bytes);
        [MAGIC, &[POINTER], ids.as_flattened(), sizes.as_flattened()].concat().into()
    }
}

/// What the bytes of an entry in the store below stand for.
pub(super) enum Stored {
    Plain(Bytes),
    Pointer(Pointer),
}

impl Stored {
    pub(super) fn parse(bytes: Bytes) -> Result<Self, Error> {
        match bytes.strip_prefix(MAGIC) {
            Some([ESCAPED, plain @ ..]) => Ok(Self::Plain(bytes.slice_ref(plain))),
            Some([POINTER, fields @ ..]) => {
                let pointer = (fields.len() == 48).then_some(fields).map(|mut fields| Pointer {
                    name: Name { store: fields.get_u128(), stream: fields.get_u128() },
                    size: fields.get_u64(),
                    object_size: fields.get_u64(),
                });
                let pointer = pointer.filter(|pointer| pointer.object_size > 0);
                pointer.map(Self::Pointer).ok_or_else(|| Error::damaged("a pointer to objects"))
            }
            Some([version, ..]) => {
                Err(Error::UnknownFormat { found: format!("objects {version}") })
            }
            Some([]) | None => Ok(Self::Plain(bytes)),
        }
    }
}

/// The stored form of a plain value.
pub(super) fn escape(plain: Bytes) -> Bytes {
    if plain.starts_with(MAGIC) { [MAGIC, &[ESCAPED], &plain].concat().into() } else { plain }
}

/// Any bytes are a plain value, a pointer that round-trips, or an error. Any path has one name at most.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(input: &[u8]) {
    let bytes = Bytes::copy_from_slice(input);
    assert!(
        matches!(Stored::parse(escape(bytes.clone())), Ok(Stored::Plain(plain)) if plain == bytes)
    );
    if let Ok(Stored::Pointer(pointer)) = Stored::parse(bytes.clone()) {
        assert_eq!(pointer.to_bytes(), bytes);
    }
    let path = Name::folder(1).join(&*String::from_utf8_lossy(input));
    assert!(Name::of_object(1, &path).is_none_or(|(name, index)| name.object(index) == path));
}
