//! Parts small values from the buffers that they came in.
//!
//! A request body of 20 bytes is a slice of its connection's buffer, and would keep all of it alive.

use bytes::{Buf, Bytes};

use crate::protocol::{Error, Value};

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

/// As [`compact`], for a value. A stream's chunks were compacted as they were uploaded.
pub(super) fn compact_value(value: Value) -> Result<Value, Error> {
    if value.is_stream() || value.size() >= LARGE {
        return Ok(value);
    }
    map_payload(value, compact)
}

/// Replaces the payload of a value that is no stream, and keeps its lifespan.
///
/// A `Value` gives its payload only inside the envelope of `docs/formats.md`. There it comes last,
/// or in the JSON form just before the closing brace.
fn map_payload(value: Value, map: impl FnOnce(Bytes) -> Bytes) -> Result<Value, Error> {
    let (size, lifespan) = (value.size() as usize, value.lifespan());
    let mut payload = value.into_bytes()?;
    let Some(lifespan) = lifespan else { return Ok(map(payload).into()) };
    if payload.len() > size && payload.starts_with(b"{") {
        payload.truncate(payload.len() - 1);
    }
    payload.advance(payload.len() - size);
    Ok(Value::expiring(map(payload), lifespan))
}
