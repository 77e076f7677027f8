//! The flat form of a payload with its attributes, for stores that hold only bytes.
//!
//! `docs/formats.md` describes the layouts.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Attributes;
use crate::time::{Lifespan, Timestamp};

/// Starts with a byte that no UTF-8 text holds.
const MAGIC: &[u8] = b"\xff@ttl\0";
/// The version that holds a lifespan.
const LIFESPAN: u8 = 1;
/// The version that holds all attributes. It is used only for a value with labels.
const ATTRIBUTES: u8 = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonEnvelope<'a> {
    #[serde(rename = "@unikvs/ttl")]
    version: f64,
    #[serde(rename = "expiresAt")]
    expires_at: f64,
    #[serde(borrow)]
    data: &'a RawValue,
}

pub(super) fn flatten(payload: Bytes, attributes: &Attributes) -> Bytes {
    if !attributes.labels.is_empty() {
        let attributes = attributes.to_bytes();
        let len = (attributes.len() as u32).to_be_bytes();
        return [MAGIC, &[ATTRIBUTES], &len, &attributes, &payload].concat().into();
    }
    let lifespan = attributes.lifespan;
    let permanent = lifespan == Lifespan::FOREVER;
    if permanent && !payload.starts_with(MAGIC) && parse_json(&payload).is_none() {
        return payload;
    }
    if !permanent && !lifespan.is_idle() && serde_json::from_slice::<&RawValue>(&payload).is_ok() {
        let head = json_head(lifespan.deadline());
        return [head.as_bytes(), &payload, b"}"].concat().into();
    }
    [MAGIC, &[LIFESPAN], &lifespan.to_bytes(), &payload].concat().into()
}

/// Gives the payload, which shares its memory with `stored`, or `None` for ordinary data.
pub(super) fn parse(stored: &Bytes) -> Option<(Bytes, Attributes)> {
    let json = || parse_json(stored).map(|(data, lifespan)| (data, Attributes::new(lifespan)));
    let (payload, attributes) = parse_binary(stored).or_else(json)?;
    Some((stored.slice_ref(payload), attributes))
}

pub(super) fn parse_binary(stored: &[u8]) -> Option<(&[u8], Attributes)> {
    match stored.strip_prefix(MAGIC)?.split_first()? {
        (&LIFESPAN, rest) => {
            let (lifespan, payload) = rest.split_first_chunk()?;
            Some((payload, Attributes::new(Lifespan::from_bytes(*lifespan))))
        }
        (&ATTRIBUTES, rest) => {
            let (len, rest) = rest.split_first_chunk()?;
            let (attributes, payload) = rest.split_at_checked(u32::from_be_bytes(*len) as usize)?;
            Some((payload, Attributes::from_bytes(attributes)?))
        }
        _ => None,
    }
}

fn parse_json(stored: &[u8]) -> Option<(&[u8], Lifespan)> {
    // serde would also fill the struct from an array, and is slow to build its error for any other
    // object. So the first name must start as one of the three does, or with an escape.
    let first_name = stored.trim_ascii_start().strip_prefix(b"{")?.trim_ascii_start();
    if !matches!(first_name, [b'"', b'@' | b'e' | b'd' | b'\\', ..]) {
        return None;
    }
    let envelope: JsonEnvelope<'_> = serde_json::from_slice(stored).ok()?;
    if envelope.version != 1.0 {
        return None;
    }
    let deadline = Timestamp::from_fractional_millis(envelope.expires_at);
    // In the layout that `flatten` writes, the spacing around the data is part of the payload.
    let spaced = stored.strip_prefix(json_head(deadline).as_bytes());
    let payload = spaced.and_then(|rest| rest.strip_suffix(b"}"));
    let payload = payload.unwrap_or(envelope.data.get().as_bytes());
    Some((payload, Lifespan::until(deadline)))
}

fn json_head(deadline: Timestamp) -> String {
    format!(r#"{{"@unikvs/ttl":1,"expiresAt":{},"data":"#, deadline.as_millis())
}
