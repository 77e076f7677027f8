//! What one caller at a time would see.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use stateright::semantics::SequentialSpec;
use tower_ttl::Expiry;

use crate::call::{Answer, Call, Condition, Name, Ttl, epoch_millis, incremented, updated};

#[derive(Clone, Debug)]
pub(super) enum Step {
    Call(Call),
    /// The clock moves to this time, in epoch milliseconds.
    Clock(u64),
}

#[derive(Clone, Debug)]
pub(super) struct Spec {
    now: u64,
    /// Stands for every deadline that counts from the clock. A write reads the clock somewhere
    /// within its call, not at the instant it takes effect, so those lie beyond the history.
    pub(super) horizon: u64,
    entries: BTreeMap<Name, (Bytes, Option<u64>)>,
    /// The keys whose last value had a tag.
    tagged: BTreeSet<Name>,
}

impl Spec {
    pub(super) fn new(now: u64) -> Self {
        Self { now, horizon: now + 60_000, entries: BTreeMap::new(), tagged: BTreeSet::new() }
    }

    fn write(&mut self, key: Name, value: Bytes, ttl: Ttl) {
        let deadline = match ttl {
            Ttl::Typed(Expiry::At(time)) => Some(epoch_millis(time)),
            Ttl::Typed(Expiry::Keep) => self.entries.get(key).and_then(|entry| entry.1),
            Ttl::Typed(Expiry::Never) => None,
            _ => Some(self.horizon),
        };
        self.entries.insert(key, (value, deadline));
    }

    /// Keeps the deadline and the tag of a live value.
    fn change(&mut self, key: Name, value: Bytes, expiry: Option<Expiry>) {
        match self.entries.get_mut(key) {
            Some(entry) => entry.0 = value,
            None => {
                let ttl = Ttl::Typed(expiry.unwrap_or(Expiry::Never));
                self.answer(Call::Set(key, value, ttl, Condition::Always));
            }
        }
    }

    fn atomic(&mut self, calls: Vec<Call>) -> bool {
        let mut after = self.clone();
        let mut holds =
            |call: Call| after.answer(call.clone()) == Answer::Flag(true) || call.is_optional();
        let all_hold = calls.into_iter().all(&mut holds);
        if all_hold {
            *self = after;
        }
        all_hold
    }

    fn answer(&mut self, call: Call) -> Answer {
        if let Call::Atomic(calls) = call {
            return Answer::Flag(self.atomic(calls));
        }
        let Some((key, _)) = call.keys() else { return Answer::Done };
        let (live, deadline) = self.entries.get(key).cloned().unzip();
        let matches = |old: Option<Bytes>| live.is_some() && (old.is_none() || old == live);
        match call {
            Call::Get(_) | Call::Stream(_) => live.map_or(Answer::Missing, Answer::Value),
            Call::Has(_) => Answer::Flag(live.is_some()),
            Call::Ttl(_) => deadline.map_or(Answer::Missing, |at| Answer::Expires(at, None)),
            Call::Take(_) => {
                self.entries.remove(key).map_or(Answer::Missing, |e| Answer::Value(e.0))
            }
            Call::Delete(_, old) => {
                Answer::Flag(matches(old) && self.entries.remove(key).is_some())
            }
            Call::Expire(_, expiry, old) => {
                let value = live.clone().filter(|_| matches(old));
                Answer::Flag(
                    value.map(|value| self.write(key, value, Ttl::Typed(expiry))).is_some(),
                )
            }
            Call::SetStream(_, value, ttl) => {
                self.answer(Call::Set(key, value, ttl, Condition::Always))
            }
            Call::Set(_, value, ttl, condition) => {
                let holds = match condition {
                    Condition::Always => true,
                    Condition::Absent => live.is_none(),
                    Condition::Present => live.is_some(),
                    Condition::Equals(old) => matches(Some(old)),
                };
                if holds {
                    self.write(key, value, ttl);
                    self.tagged.remove(key);
                }
                Answer::Flag(holds)
            }
            Call::SetTagged(_, value, ttl, _) => {
                self.write(key, value, ttl);
                self.tagged.insert(key);
                Answer::Flag(true)
            }
            Call::Carries(..) => Answer::Flag(live.is_some() && self.tagged.contains(key)),
            Call::Increment(_, by, expiry) => match incremented(live.as_ref(), by) {
                Ok(count) => {
                    self.change(key, count.to_string().into(), expiry);
                    Answer::Count(count)
                }
                Err(answer) => answer,
            },
            Call::Update(_, expiry) => {
                let value = updated(live);
                self.change(key, value.clone(), expiry);
                Answer::Value(value)
            }
            other => unreachable!("no history has {other:?}"),
        }
    }
}

impl SequentialSpec for Spec {
    type Op = Step;
    type Ret = Answer;

    fn invoke(&mut self, step: &Step) -> Answer {
        self.entries.retain(|_, (_, deadline)| deadline.is_none_or(|at| self.now < at));
        match step {
            Step::Call(call) => self.answer(call.clone()),
            Step::Clock(now) => {
                self.now = *now;
                Answer::Done
            }
        }
    }
}
