use super::{
    engine::{Batch, batch},
    event::Event,
    migration::old,
    record::Record,
    rows,
};

/// Any bytes decode to something that round-trips, or not at all.
pub(crate) fn check(input: &[u8]) {
    let _ = (rows::split_due(input), rows::indexed_key(input));
    let checksummed = [&crc32fast::hash(input).to_be_bytes()[..], input].concat();
    for record in
        [Record::decode(input), old::decode_entry(b"", &checksummed)].into_iter().flatten()
    {
        assert_eq!(Record::decode(&record.encode()).ok(), Some(record));
    }
    for event in [Event::decode(input), old::decode_event(&checksummed)].into_iter().flatten() {
        assert_eq!(Event::decode(&event.encode()), Some(event));
    }
    let encoded = |batch: &Batch| {
        let mut bytes = Vec::new();
        batch::encode(batch, &mut bytes);
        bytes
    };
    if let Some(batch) = batch::decode(input) {
        assert_eq!(batch::decode(&encoded(&batch)), Some(batch));
    }
}
