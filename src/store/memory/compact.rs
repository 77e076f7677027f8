//! Parts small values from the buffers that they came in.
//!
//! A request body of 20 bytes is a slice of its connection's buffer, and would keep all of it alive.

use std::ptr;

use bytes::Bytes;

use crate::protocol::{Guard, Value};

/// From this size on a copy costs more than it is likely to free: hyper reads up to 408 KiB at once.
const LARGE: u64 = 512 << 10;

/// Compacts the payload of a write, unless that only gives a stored payload a new deadline.
#[inline]
pub(super) fn compact_value(value: Value, guard: &Guard) -> Value {
    if let Guard::Equals(stored) = guard
        && stored.lifespan().is_some()
        && stored.payload().zip(value.payload()).is_some_and(|(a, b)| ptr::eq::<[u8]>(&**a, &**b))
    {
        return value;
    }
    value.map_bytes(compact)
}

/// The same bytes in an allocation of about their own size, unless they are large. Cloning the result
/// allocates nothing.
///
/// Static bytes are copied too, since `Bytes` does not tell them from shared ones.
#[inline]
pub(super) fn compact(bytes: Bytes) -> Bytes {
    // With the reference count, each size fills a block of the usual allocators.
    match bytes.len() {
        0..=16 => beside_count::<16>(&bytes),
        17..=48 => beside_count::<48>(&bytes),
        49..=80 => beside_count::<80>(&bytes),
        81..=112 => beside_count::<112>(&bytes),
        113..=144 => beside_count::<144>(&bytes),
        145..=176 => beside_count::<176>(&bytes),
        177..=208 => beside_count::<208>(&bytes),
        209..=240 => beside_count::<240>(&bytes),
        // The first clone of a `Vec`'s bytes allocates their count, which no read should have to.
        _ => trimmed(bytes).clone(),
    }
}

/// One allocation for the bytes and their reference count, so that a read has one cache miss less.
fn beside_count<const SIZE: usize>(bytes: &[u8]) -> Bytes {
    let mut buffer = [0; SIZE];
    buffer[..bytes.len()].copy_from_slice(bytes);
    let mut copy = Bytes::from_owner(buffer);
    copy.truncate(bytes.len());
    copy
}

fn trimmed(bytes: Bytes) -> Bytes {
    if bytes.len() as u64 >= LARGE {
        return bytes;
    }
    // This takes the allocation over if nothing else shares it, and copies otherwise.
    let owned = Vec::from(bytes);
    if owned.capacity() > 2 * owned.len() {
        // Shrinking in place would leave a hole that the next such buffer does not fit.
        return Bytes::copy_from_slice(&owned);
    }
    owned.into_boxed_slice().into()
}
