//! Decides a mutation of one key from one `Get`, where one guarded write is all that it takes.

use super::{
    draft::{Change, Draft, Slot, Slots, Source, State},
    mutation::Mutation,
    plain,
    state::Engine,
};
use crate::protocol::{Error, Guard, Key, Op, Response, Value};

pub(in crate::ttl) struct Decision {
    /// It holds once the store has committed `write`.
    pub(in crate::ttl) answer: Result<Response, Error>,
    pub(in crate::ttl) write: Option<Op>,
}

impl Engine {
    /// `found` is what a plain store has under `key`, which is locked and owes no event. Gives `None`
    /// if the mutation may take more: for an expired entry, a stream, labels or another's value.
    #[inline]
    pub(in crate::ttl) fn decide(
        &self,
        key: &Key,
        mutation: &Mutation,
        found: Option<Value>,
    ) -> Option<Decision> {
        let now = self.layer.clock.now();
        let (state, guard) = match found {
            None => (State::Missing, Guard::Absent),
            Some(raw) => {
                if !raw.is_written_by(self.index.writer)
                    || raw.is_stream()
                    || raw.labels().is_some()
                    || self.is_expired(key, raw.lifespan()?, now)
                {
                    return None;
                }
                (State::Live(plain::open(&self.index, key, raw.clone())), Guard::equals(raw))
            }
        };
        let slots = Slots::from([Slot { key: key.clone(), state, change: None }]);
        let mut draft = Draft { slots, now, is_callers_write: false };
        let answer = mutation.apply(&mut draft, self.capabilities.hints.durable);
        let Slot { key, state, change } = draft.slots.pop()?;
        let (attributes, payload) = match (change, state) {
            (None, _) => return Some(Decision { answer, write: None }),
            (Some(Change::Delete), State::Live(_)) => {
                return Some(Decision { answer, write: Some(Op::Delete { key, guard }) });
            }
            (Some(Change::Put(attributes, Source::New(value))), _) => (attributes, value),
            (Some(Change::Put(attributes, Source::Slot(_))), State::Live(old)) => {
                (attributes, old.payload?)
            }
            (Some(_), _) => return None,
        };
        if !attributes.labels.is_empty() {
            return None;
        }
        let value = payload.written_by(self.writer(None), attributes);
        Some(Decision { answer, write: Some(Op::Set { key, value, guard }) })
    }
}
