use super::Error;
use crate::time::Remaining;

/// A counter just after an [increment](crate::Kv::increment).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    value: i64,
    remaining: Remaining,
}

impl Count {
    /// A counter that stands at `value`.
    #[doc(hidden)]
    pub fn new(value: i64, remaining: Remaining) -> Self {
        Self { value, remaining }
    }

    /// The number, with this increment in it.
    pub fn value(&self) -> i64 {
        self.value
    }

    /// How long the counter has left.
    pub fn remaining(&self) -> Remaining {
        self.remaining
    }

    /// Adds `by` to a stored counter, or to zero if there is none.
    ///
    /// # Errors
    ///
    /// [`Error::Overflow`], and [`Error::NotAnInteger`] unless `stored` is decimal text with no `+`,
    /// no spaces and no leading zeros, as Redis demands too.
    #[doc(hidden)]
    pub fn add(stored: Option<&[u8]>, by: i64) -> Result<i64, Error> {
        let parse = |text: &[u8]| match text {
            [b'+', ..] | [b'-', b'0', ..] | [b'0', _, ..] => None,
            _ => str::from_utf8(text).ok()?.parse::<i64>().ok(),
        };
        let old = stored.map_or(Some(0), parse).ok_or(Error::NotAnInteger)?;
        old.checked_add(by).ok_or(Error::Overflow)
    }
}
