//! Random calls, on so few keys and values that they often meet.

use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use tower_ttl::Expiry;

use crate::call::{Call, Condition, Name, TAGS, Ttl, time_at};

/// What a history has beside the plain calls on one key. A listing may see a part of an `atomic` that
/// is under way, so no history has both.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mix {
    Plain,
    CountersAndTags,
    /// An `atomic` looks at the clock before it writes, and a reader on another thread may get in
    /// between. So these histories have no deadline that passes.
    Atomics,
    AtomicsAndDeadlines,
}

pub(super) fn random_call(rng: &mut Rng, ticks: &[u64], mix: Mix) -> Call {
    let key = if rng.u8(..4) == 0 { "b" } else { "a" };
    let expiry = random_expiry(rng, ticks, mix);
    let kinds = if mix == Mix::Plain { 20 } else { 32 };
    match rng.u8(..kinds) {
        0..11 => random_write(rng, key, expiry),
        11 => Call::SetStream(key, random_value(rng), Ttl::Typed(expiry)),
        12..15 => Call::Get(key),
        15 => Call::Stream(key),
        16 => Call::Has(key),
        17 => Call::Ttl(key),
        18 => Call::Take(key),
        19 => Call::Sweep,
        20..23 => Call::Increment(key, 1, Some(expiry)),
        23..25 => Call::Update(key, Some(expiry)),
        25..28 if mix == Mix::CountersAndTags => {
            Call::SetTagged(key, random_value(rng), Ttl::Typed(expiry), TAGS[0])
        }
        _ if mix == Mix::CountersAndTags => Call::Carries(key, TAGS[0]),
        25..27 => Call::Get("b"),
        _ => {
            let keys = if rng.bool() { ["a", "b"] } else { ["b", "a"] };
            Call::Atomic(keys.map(|key| random_write(rng, key, expiry)).into())
        }
    }
}

fn random_write(rng: &mut Rng, key: Name, expiry: Expiry) -> Call {
    let (value, old, ttl) = (random_value(rng), random_value(rng), Ttl::Typed(expiry));
    match rng.u8(..11) {
        0..3 => Call::Set(key, value, ttl, Condition::Always),
        3..6 => Call::Set(key, value, ttl, Condition::Absent),
        6 => Call::Set(key, value, ttl, Condition::Present),
        7 => Call::Set(key, value, ttl, Condition::Equals(old)),
        8 => Call::Delete(key, rng.bool().then_some(old)),
        _ => Call::Expire(key, expiry, rng.bool().then_some(old)),
    }
}

fn random_value(rng: &mut Rng) -> Bytes {
    rng.u8(..3).to_string().into()
}

fn random_expiry(rng: &mut Rng, ticks: &[u64], mix: Mix) -> Expiry {
    // On the manual clock, one tick is enough of this for a durable store to write a renewal.
    let long = Duration::from_secs(90);
    match rng.u8(..if mix == Mix::Atomics { 4 } else { 10 }) {
        0 => Expiry::Never,
        1 => Expiry::Keep,
        2 => Expiry::After(long),
        3 => Expiry::Idle { idle: long, max: None },
        _ => Expiry::At(time_at(ticks[rng.usize(..ticks.len())])),
    }
}
