//! Values as JSON, with errors that name their keyspace.

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use crate::{client::json, protocol::Error};

pub(super) fn encode<T: Serialize + DeserializeOwned>(
    keyspace: &str,
    value: &T,
) -> Result<Bytes, Error> {
    json::encode(value)
        .map_err(|reason| Error::Encode { keyspace: keyspace.into(), reason: reason.into() })
}

pub(super) fn decode<T: DeserializeOwned>(keyspace: &str, bytes: &[u8]) -> Result<T, Error> {
    json::decode(bytes)
        .map_err(|reason| Error::Decode { keyspace: keyspace.into(), reason: reason.into() })
}
