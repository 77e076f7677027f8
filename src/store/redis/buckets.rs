//! How keys are spread over the slots of a Cluster. This is part of the stored format.

/// How many groups the keys of a Cluster are spread over. Each lives in one slot.
pub(super) const BUCKETS: usize = 64;
const SLOTS: usize = 16_384;

pub(super) fn bucket_of(key: &[u8]) -> usize {
    crc16(key) % BUCKETS
}

/// What stands between a key's first `{` and the next `}`, or the whole key if nothing does. This is
/// the Cluster's own rule.
pub(super) fn hash_tag(key: &[u8]) -> &[u8] {
    let after_brace = key.splitn(2, |&byte| byte == b'{').nth(1).unwrap_or_default();
    match after_brace.iter().position(|&byte| byte == b'}') {
        None | Some(0) => key,
        Some(end) => &after_brace[..end],
    }
}

/// The slots are evenly spaced, so that any even split of them is an even split of the buckets.
pub(super) fn slot_of(bucket: usize) -> usize {
    (2 * bucket + 1) * SLOTS / BUCKETS / 2
}

fn crc16(bytes: &[u8]) -> usize {
    crc16::State::<crc16::XMODEM>::calculate(bytes).into()
}

/// Each tag is the smallest number that hashes to its bucket's slot.
pub(super) fn find_tags() -> Vec<String> {
    let (mut tags, mut found) = (vec![String::new(); BUCKETS], 0);
    for number in (0_u32..).map(|number| number.to_string()) {
        let slot = crc16(number.as_bytes()) % SLOTS;
        let bucket = slot / (SLOTS / BUCKETS);
        if slot == slot_of(bucket) && tags[bucket].is_empty() {
            tags[bucket] = format!("{{{number}}}");
            found += 1;
        }
        if found == BUCKETS {
            break;
        }
    }
    tags
}
