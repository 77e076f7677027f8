//! The rows that one commit writes, and their bytes in the journal.

use std::collections::BTreeMap;

use lsm_tree::Slice;

/// The length that stands for a removal.
const REMOVED: u32 = u32::MAX;

/// Each key, with its new value or `None` to remove it. A key has at most `u16::MAX` bytes.
pub(in crate::store::disk) type Batch = BTreeMap<Slice, Option<Slice>>;

pub(in crate::store::disk) fn encode(batch: &Batch, out: &mut Vec<u8>) {
    for (key, value) in batch {
        out.extend((key.len() as u16).to_be_bytes());
        out.extend(value.as_ref().map_or(REMOVED, |value| value.len() as u32).to_be_bytes());
        out.extend_from_slice(key);
        out.extend_from_slice(value.as_deref().unwrap_or_default());
    }
}

pub(in crate::store::disk) fn decode(mut bytes: &[u8]) -> Option<Batch> {
    let mut batch = Batch::new();
    while !bytes.is_empty() {
        let (key_len, rest) = bytes.split_first_chunk()?;
        let (value_len, rest) = rest.split_first_chunk()?;
        let value_len = Some(u32::from_be_bytes(*value_len)).filter(|&len| len != REMOVED);
        let (key, rest) = rest.split_at_checked(u16::from_be_bytes(*key_len).into())?;
        let value;
        (value, bytes) = rest.split_at_checked(value_len.unwrap_or(0) as usize)?;
        batch.insert(key.into(), value_len.map(|_| value.into()));
    }
    Some(batch)
}
