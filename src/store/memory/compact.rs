//! Parts small values from the buffers that they came in.
//!
//! A request body of 20 bytes is a slice of its connection's buffer, and would keep all of it alive.

use bytes::Bytes;

/// From this size on a copy costs more than it is likely to free: hyper reads up to 408 KiB at once.
const LARGE: u64 = 512 << 10;

/// The same bytes in an allocation of their own size, unless they are large.
///
/// Static bytes are copied too, since `Bytes` does not tell them from shared ones.
pub(super) fn compact(bytes: Bytes) -> Bytes {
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
