//! Values as JSON, with errors that name their keyspace.

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use crate::protocol::Error;

pub(super) fn encode<T: Serialize>(keyspace: &str, value: &T) -> Result<Bytes, Error> {
    let failed = |error: serde_json::Error| Error::Encode {
        keyspace: keyspace.into(),
        reason: error.to_string().into(),
    };
    // A `Vec` grows in steps, and a store in memory would keep its spare room.
    serde_json::to_vec(value).map(|json| json.into_boxed_slice().into()).map_err(failed)
}

pub(super) fn decode<T: DeserializeOwned>(keyspace: &str, json: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(json).map_err(|error| {
        // serde's other messages quote the value.
        let reason = Some(error.to_string())
            .filter(|reason| !error.is_data() || reason.starts_with("missing field"));
        let mismatch = || {
            format!("it does not fit the type at line {} column {}", error.line(), error.column())
        };
        Error::Decode { keyspace: keyspace.into(), reason: reason.unwrap_or_else(mismatch).into() }
    })
}
