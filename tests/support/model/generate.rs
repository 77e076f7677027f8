//! Random steps, which aim at the model's values and at the edges of its deadlines.

use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use tower_ttl::Expiry;

use super::{
    call::{Call, Condition, KEYS, Name, TAGS, Ttl, time_at},
    rules::{NEVER, Rules},
    state::Model,
};

#[derive(Debug)]
pub(super) enum Step {
    Call(Call),
    Faulted(Call, Outage),
    /// The call is dropped after this many polls.
    Dropped(Call, usize),
    SetClock(u64),
    Restart,
}

/// After `skip` calls, one target fails `count` of them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outage {
    pub(super) target: usize,
    pub(super) skip: usize,
    pub(super) count: usize,
    pub(super) lose_reply: bool,
}

/// The calls that not every store takes.
#[derive(Clone, Copy)]
pub(super) struct Abilities {
    pub(super) listing: bool,
    pub(super) atomic: bool,
    pub(super) tags: bool,
}

pub(super) struct Generator(pub(super) Rng);

impl Generator {
    pub(super) fn rules(&mut self, now: u64) -> Rules {
        let max_ttl = (self.0.u8(..3) == 0).then(|| self.span());
        Rules { default: self.expiry(now), max_ttl, now }
    }

    pub(super) fn step(&mut self, model: &Model, targets: usize, can: Abilities) -> Step {
        let now = model.rules.now;
        match self.0.u8(..100) {
            0..2 => Step::Restart,
            // Targets reclaim at different times, so a step back could revive just one's copy.
            2..4 if !model.several_targets => Step::SetClock(now - self.0.u64(..3000)),
            2..8 => Step::SetClock(now + self.pick([1, 5, 40, 300, 2000])),
            8..14 => {
                let deadlines = model.entries(self.pick(KEYS)).map(|entry| entry.deadline);
                let edge = deadlines.filter(|&deadline| deadline != NEVER).min();
                Step::SetClock(edge.map_or(now + 100, |edge| edge - self.0.u64(..2)))
            }
            14..26 => {
                let outage = Outage {
                    target: self.0.usize(..targets),
                    skip: self.pick([0, 0, 1, 1, 2]),
                    count: self.pick([1, usize::MAX]),
                    lose_reply: self.0.bool(),
                };
                Step::Faulted(self.call(model, can), outage)
            }
            26..34 => Step::Dropped(self.call(model, can), self.0.usize(1..10)),
            _ => Step::Call(self.call(model, can)),
        }
    }

    fn call(&mut self, model: &Model, can: Abilities) -> Call {
        let (key, now) = (self.pick(KEYS), model.rules.now);
        let old = self.old_value(model, key);
        match self.0.u8(..140) {
            0..16 => Call::Set(key, self.value(), self.ttl(now), Condition::Always),
            16..28 => {
                let condition =
                    self.pick([Condition::Absent, Condition::Present, Condition::Equals(old)]);
                Call::Set(key, self.value(), self.ttl(now), condition)
            }
            28..36 => Call::SetStream(key, self.value(), self.ttl(now)),
            36..38 => Call::BrokenUpload(key),
            38..54 => self.pick([Call::Get(key), Call::Require(key), Call::Stream(key)]),
            54..57 => Call::Take(key),
            57..60 => Call::Has(key),
            60..64 => Call::Delete(key, self.0.bool().then_some(old)),
            64..71 => Call::Expire(key, self.expiry(now), self.0.bool().then_some(old)),
            71..76 => Call::Copy(key, self.pick(KEYS)),
            76..80 => Call::Rename(key, self.pick(KEYS)),
            80..86 => Call::Sweep,
            86..89 if can.listing => Call::Keys(key),
            89 if can.listing => Call::Clear,
            100..108 => {
                let by = self.pick([1, 1, -3, i64::MAX]);
                Call::Increment(key, by, self.0.bool().then(|| self.expiry(now)))
            }
            108..113 => Call::Update(key, self.0.bool().then(|| self.expiry(now))),
            113..122 if can.atomic => {
                let mut keys = KEYS;
                self.0.shuffle(&mut keys);
                let keys = &keys[..self.0.usize(1..=KEYS.len())];
                Call::Atomic(keys.iter().map(|key| self.write(model, key, can)).collect())
            }
            122..132 if can.tags => {
                Call::SetTagged(key, self.value(), self.ttl(now), self.pick(TAGS))
            }
            132..138 if can.tags => Call::Tagged(self.pick(TAGS)),
            138.. if can.tags => Call::DeleteTagged(self.pick(TAGS)),
            _ => Call::Ttl(key),
        }
    }

    /// One call of an `atomic`.
    fn write(&mut self, model: &Model, key: Name, can: Abilities) -> Call {
        let (old, expiry) = (self.old_value(model, key), self.expiry(model.rules.now));
        let (value, ttl) = (self.value(), self.pick([Ttl::Default, Ttl::Typed(expiry)]));
        match self.0.u8(..10) {
            0..2 => {
                let condition =
                    self.pick([Condition::Absent, Condition::Present, Condition::Equals(old)]);
                Call::Set(key, value, ttl, condition)
            }
            2..4 => Call::Delete(key, self.0.bool().then_some(old)),
            4 => Call::Expire(key, expiry, self.0.bool().then_some(old)),
            5..7 if can.tags => Call::SetTagged(key, value, ttl, self.pick(TAGS)),
            _ => Call::Set(key, value, ttl, Condition::Always),
        }
    }

    fn ttl(&mut self, now: u64) -> Ttl {
        match self.0.u8(..20) {
            0 => Ttl::Invalid,
            1..3 => Ttl::UntypedSeconds(self.0.i64(-1..5)),
            3..7 => Ttl::Default,
            _ => Ttl::Typed(self.expiry(now)),
        }
    }

    fn expiry(&mut self, now: u64) -> Expiry {
        match self.0.u8(..12) {
            0 => Expiry::Never,
            1..3 => Expiry::Keep,
            3 => self.pick([Duration::ZERO, Duration::from_nanos(1), Duration::MAX]).into(),
            4..7 => self.span().into(),
            7..9 => time_at(now - 500 + self.0.u64(..5000)).into(),
            _ => Expiry::Idle { idle: self.span(), max: self.0.bool().then(|| self.span()) },
        }
    }

    fn span(&mut self) -> Duration {
        Duration::from_millis(self.0.u64(1..5000))
    }

    fn value(&mut self) -> Bytes {
        let n = self.0.u16(..);
        match self.0.u8(..8) {
            0 => Bytes::new(),
            1 => [&[0xff, 0][..], &n.to_be_bytes()].concat().into(),
            2 => format!(r#"{{"@unikvs/ttl":1,"expiresAt":1,"data":{n}}}"#).into(),
            3 => format!(r#" {{ "n" : {n} }} "#).into(),
            4 => n.to_string().into(),
            _ => format!("text {n}").into(),
        }
    }

    fn old_value(&mut self, model: &Model, key: Name) -> Bytes {
        let held = model.entries(key).next().filter(|_| self.0.u8(..4) > 0);
        held.map_or_else(|| self.value(), |entry| entry.value.clone())
    }

    fn pick<T, const N: usize>(&mut self, options: [T; N]) -> T {
        self.0.choice(options).expect("there are options")
    }
}
