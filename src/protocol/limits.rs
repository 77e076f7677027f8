use std::fmt;

/// The longest key: 16 KiB.
pub const MAX_KEY_LEN: u64 = 16 << 10;

/// The longest value that is not a stream: 256 MiB.
pub const MAX_VALUE_LEN: u64 = 256 << 20;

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
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Key => "key",
            Self::Value => "value",
            Self::Stream => "stream",
        })
    }
}
