//! JSON that reads back as the value that was written. Errors are reasons that quote no value.
//!
//! serde_json writes much that it cannot read back: `Some(None)`, deep nesting, an `i128` in a
//! flattened struct, the later of two untagged variants. Only decoding shows that, and it costs
//! more than the write. But such losses depend on the [shapes](shape) of a value's parts and not
//! on their content, so a value is decoded only if it has a part of a shape that is new.

mod shape;
mod verified;

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use self::shape::{Shape, for_each_shape};

pub(crate) fn encode<T: Serialize + DeserializeOwned>(value: &T) -> Result<Bytes, String> {
    let mut known = true;
    for_each_shape(value, |shape| known &= verified::contains(shape))?;
    let json = serde_json::to_vec(value).map_err(|error| error.to_string())?;
    if !known {
        verify(value, &json)?;
    }
    // A `Vec` grows in steps, and a store in memory would keep its spare room.
    Ok(json.into_boxed_slice().into())
}

pub(crate) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    serde_json::from_slice(json).map_err(|error| {
        // serde's other messages quote the value.
        let reason = Some(error.to_string())
            .filter(|reason| !error.is_data() || reason.starts_with("missing field"));
        reason.unwrap_or_else(|| {
            format!("it does not fit the type at line {} column {}", error.line(), error.column())
        })
    })
}

fn verify<T: Serialize + DeserializeOwned>(value: &T, json: &[u8]) -> Result<(), String> {
    let read: T = decode(json).map_err(|reason| format!("it would not read back: {reason}"))?;
    if checksum(value)? != checksum(&read)? {
        return Err("it would read back as another value, as `Some(None)` does".into());
    }
    for_each_shape(value, verified::insert)
}

/// A sum, since equal maps and sets may list their items in different orders.
fn checksum<T: Serialize>(value: &T) -> Result<u64, String> {
    let mut sum = 0_u64;
    for_each_shape(value, |shape: Shape| sum = sum.wrapping_add(shape.hash))?;
    Ok(sum)
}
