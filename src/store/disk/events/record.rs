//! The bytes of a logged event. `docs/formats.md` describes them.

use bytes::Bytes;

use super::record::{checksummed, verified};
use crate::protocol::{Key, Lapse, Report, Timestamp};

pub(super) fn encode_event(Report { lapse, at }: &Report) -> Vec<u8> {
    checksummed(
        b"",
        &[
            &at.as_millis().to_be_bytes(),
            &lapse.deadline.as_millis().to_be_bytes(),
            &(lapse.key.len() as u32).to_be_bytes(),
            &[lapse.value.is_some().into()],
            &lapse.key,
            lapse.value.as_deref().unwrap_or_default(),
        ],
    )
}

/// When it was logged, without a look at the rest.
pub(super) fn logged_at(stored: &[u8]) -> Option<Timestamp> {
    Some(Timestamp::from_millis(u64::from_be_bytes(*stored.get(4..)?.first_chunk()?)))
}

pub(super) fn decode_event(stored: &[u8]) -> Option<Report> {
    let (deadline, rest) = verified(b"", stored)?.get(8..)?.split_first_chunk()?;
    let (key_len, rest) = rest.split_first_chunk()?;
    let (&has_value, rest) = rest.split_first()?;
    let (key, value) = rest.split_at_checked(u32::from_be_bytes(*key_len) as usize)?;
    let lapse = Lapse {
        key: Key::new(key),
        deadline: Timestamp::from_millis(u64::from_be_bytes(*deadline)),
        value: (has_value == 1).then(|| Bytes::copy_from_slice(value)),
    };
    Some(Report { lapse, at: logged_at(stored)? })
}
