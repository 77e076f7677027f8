use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{header, record::Record};

/// Any bytes are a record that round-trips and replays, or an error. Any header is a key that means
/// the same in quotes, or an error.
pub(crate) fn check(input: &[u8]) {
    if let Ok(record) = Record::decode(&Bytes::copy_from_slice(input)) {
        let encoded = record.encode().expect("it encodes");
        assert_eq!(Record::decode(&encoded).and_then(|again| again.encode()).ok(), Some(encoded));
        let _ = record.replay();
    }
    if let Some(key) = key_of(input) {
        let quoted = format!("\"{}\"", key.replace('\\', "\\\\").replace('"', "\\\""));
        assert_eq!(key_of(quoted.as_bytes()), Some(key));
    }
}

fn key_of(value: &[u8]) -> Option<String> {
    let field = (HeaderName::from_static("idempotency-key"), HeaderValue::from_bytes(value).ok()?);
    header::key(&HeaderMap::from_iter([field])).ok()?
}
