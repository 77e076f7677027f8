use std::fmt;

/// The longest key: 16 KiB.
pub const MAX_KEY_LEN: u64 = 16 << 10;

/// The longest value that is not a stream: 256 MiB.
pub const MAX_VALUE_LEN: u64 = 256 << 20;

/// The longest tag: 1 KiB.
pub const MAX_TAG_LEN: u64 = 1 << 10;

/// The most tags that one value can carry.
pub const MAX_TAGS: usize = 32;

/// The longest content type: 255 bytes.
pub const MAX_CONTENT_TYPE_LEN: usize = 255;

/// The most calls in one [`atomic`](crate::Kv::atomic). Their values may add up to [`MAX_VALUE_LEN`].
pub const MAX_ATOMIC_CALLS: usize = 1000;

/// What [`Error::TooLarge`](super::Error::TooLarge) is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// A key.
    Key,
    /// A value that is held in memory whole.
    Value,
    /// A stream.
    Stream,
    /// A tag.
    Tag,
    /// The values of one `atomic`, added up.
    Atomic,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Key => "key",
            Self::Value => "value",
            Self::Stream => "stream",
            Self::Tag => "tag",
            Self::Atomic => "sum of the values in an `atomic`",
        })
    }
}
