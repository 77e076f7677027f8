use super::{
    events::EventRecord,
    record::{Record, checksummed, split_due_key},
};

/// Any bytes, with or without a right checksum, decode to something that round-trips, or not at all.
pub(crate) fn check(input: &[u8]) {
    let _ = split_due_key(input);
    for stored in [input, &checksummed(b"", &[input])] {
        if let Ok(record) = Record::decode(b"", stored) {
            assert_eq!(Record::decode(b"", &record.encode(b"")).ok(), Some(record));
            let _ = record.to_value();
        }
        if let Some(event) = EventRecord::decode(stored) {
            assert_eq!(EventRecord::decode(&event.encode()), Some(event));
        }
    }
}
