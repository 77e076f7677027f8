//! Reuses the memory of long keys, so that a read allocates nothing.
//!
//! A request owns its key, and most keys are dropped as soon as the request is answered. So each thread
//! keeps the last buffer of each length, and writes the next key into it if no key uses it any more.

use std::cell::Cell;

use triomphe::{Arc, ThinArc};

pub(super) type Buffer = ThinArc<(), u8>;

const MAX_REUSED_LEN: usize = 256;

thread_local! {
    static LAST: [Cell<Option<Buffer>>; MAX_REUSED_LEN + 1] =
        const { [const { Cell::new(None) }; MAX_REUSED_LEN + 1] };
}

/// A buffer that holds `first` and then `second`.
#[inline]
pub(super) fn joined(first: &[u8], second: &[u8]) -> Buffer {
    let reused = LAST.try_with(|last| {
        let last = last.get(first.len() + second.len())?;
        let buffer = last.take().and_then(|buffer| refill(buffer, first, second));
        let buffer = buffer.unwrap_or_else(|| allocate(first, second));
        last.set(Some(buffer.clone()));
        Some(buffer)
    });
    reused.ok().flatten().unwrap_or_else(|| allocate(first, second))
}

/// Gives `None` if a key still uses `buffer`.
#[inline]
fn refill(mut buffer: Buffer, first: &[u8], second: &[u8]) -> Option<Buffer> {
    buffer.with_arc_mut(|shared| {
        let (head, tail) = Arc::get_mut(shared)?.slice_mut().split_at_mut(first.len());
        head.copy_from_slice(first);
        if !second.is_empty() {
            tail.copy_from_slice(second);
        }
        Some(())
    })?;
    Some(buffer)
}

fn allocate(first: &[u8], second: &[u8]) -> Buffer {
    if second.is_empty() {
        return Buffer::from_header_and_slice((), first);
    }
    let mut both = smallvec::SmallVec::<u8, 128>::from(first);
    both.extend(second);
    Buffer::from_header_and_slice((), &both)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reuses_a_buffer_only_once_its_key_is_gone() {
        let kept = joined(b"session:", b"ada");
        let dropped = joined(b"session:", b"bob").as_ptr();
        let next = joined(b"session:eve", b"");
        assert_eq!((&kept.slice, &next.slice), (&b"session:ada"[..], &b"session:eve"[..]));
        assert_eq!(next.as_ptr(), dropped);
    }
}
