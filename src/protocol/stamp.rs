//! A value's deadline and its writer, in one word.

use std::sync::atomic::{AtomicU16, Ordering};

use crate::time::Timestamp;

/// A fixed deadline in the low 48 bits, and its writer above them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp(u64);

impl Stamp {
    pub(super) const NONE: Self = Self(u64::MAX);
    const DEADLINE_BITS: u32 = 48;

    #[inline]
    pub(super) fn new(deadline: Timestamp, writer: WriterId) -> Self {
        Self(u64::from(writer.0) << Self::DEADLINE_BITS | deadline.as_millis())
    }

    #[inline]
    pub(super) fn deadline(self) -> Timestamp {
        Timestamp::from_millis(self.0 & ((1 << Self::DEADLINE_BITS) - 1))
    }

    #[inline]
    pub(super) fn writer(self) -> WriterId {
        WriterId((self.0 >> Self::DEADLINE_BITS) as u16)
    }
}

/// Tells a service which values it wrote itself, so that reading them needs no look at its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WriterId(u16);

impl WriterId {
    pub(super) const UNKNOWN: Self = Self(0);
    /// Set on a value whose deadline the service leaves to the store's due index.
    const INDEXED: u16 = 1 << 15;

    pub(crate) fn next() -> Self {
        static NEXT: AtomicU16 = AtomicU16::new(1);
        // The highest id would read as that of `Stamp::NONE`.
        Self((NEXT.fetch_add(1, Ordering::Relaxed) % Self::INDEXED).clamp(1, Self::INDEXED - 2))
    }

    /// The same service, asking the store to list the value when it is [due](Value::due).
    #[inline]
    pub(crate) fn leaving_it_to_the_store(self) -> Self {
        Self(self.0 | Self::INDEXED)
    }

    #[inline]
    pub(super) fn is(self, service: Self) -> bool {
        self.0 & !Self::INDEXED == service.0
    }

    #[inline]
    pub(super) fn left_it_to_the_store(self) -> bool {
        self.0 & Self::INDEXED != 0
    }
}
