use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

const BEGUN: u64 = 1 << 32;

/// Counts the commits that reach a plain store as a sequence of several writes.
///
/// A read without the key's lock could see half of such a commit. So its result counts only if none
/// ran meanwhile. The high half of the number is how many have begun, and the low half how many run.
#[derive(Default)]
pub(in crate::ttl) struct Sequences(AtomicU64);

impl Sequences {
    /// The sequence runs until the result is dropped.
    pub(in crate::ttl) fn begin(&self) -> impl Drop {
        self.0.fetch_add(BEGUN + 1, SeqCst);
        Running(self)
    }

    /// Take this before a read, and pass it to [`none_ran_since`](Self::none_ran_since) afterwards.
    #[inline]
    pub(in crate::ttl) fn mark(&self) -> u64 {
        self.0.load(SeqCst)
    }

    #[inline]
    pub(in crate::ttl) fn none_ran_since(&self, mark: u64) -> bool {
        mark.is_multiple_of(BEGUN) && self.mark() == mark
    }
}

struct Running<'a>(&'a Sequences);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, SeqCst);
    }
}
