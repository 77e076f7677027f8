//! What each operation does: a pure function from what is stored, and the time, to changes and an answer.

use std::slice;

use super::draft::{Change, Draft, Source, State, Stored};
use crate::protocol::{
    Attributes, Error, Guard, Key, Lifespan, Remaining, Response, Staged, Timestamp, Value,
};

/// An operation that may have to change what is stored. Even a read may: it renews an idle entry, and
/// removes an expired one.
pub(in crate::ttl) enum Mutation {
    Read(Key, Read),
    Write(Write),
    Take(Key),
    /// The source, and a destination that differs from it.
    Copy([Key; 2]),
    /// As `Copy`, and removes the source.
    Move([Key; 2]),
    /// Changes nothing, and commits if the key is live: a copy or a move onto itself.
    Require(Key),
    /// Does only what every mutation does: it removes the expired entries among its keys.
    Reclaim(Vec<Key>),
}

/// What a read wants to know.
#[derive(Clone, Copy)]
pub(in crate::ttl) enum Read {
    Get,
    Has,
    Ttl,
    Load { renew: bool },
}

/// A change to one key, which is made only if its guard holds for the live value.
pub(in crate::ttl) struct Write {
    pub(in crate::ttl) key: Key,
    pub(in crate::ttl) guard: Guard,
    pub(in crate::ttl) action: Action,
}

pub(in crate::ttl) enum Action {
    Set(Value, Staged),
    Expire(Staged),
    Delete,
}

/// How much of an entry a mutation has to see.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    Nothing,
    Attributes,
    /// The payload. A stream is not downloaded.
    Payload,
    /// The bytes of the payload. A stream is downloaded, unless a `size` is given and it has another.
    Bytes {
        size: Option<u64>,
    },
}

impl Mutation {
    /// Its keys, each once. The draft has a slot for each, in this order.
    pub(super) fn keys(&self) -> &[Key] {
        match self {
            Self::Read(key, _) | Self::Take(key) | Self::Require(key) => slice::from_ref(key),
            Self::Write(write) => slice::from_ref(&write.key),
            Self::Copy(keys) | Self::Move(keys) => keys,
            Self::Reclaim(keys) => keys,
        }
    }

    pub(super) fn need(&self, slot: usize) -> Need {
        match self {
            Self::Read(_, Read::Get | Read::Load { .. }) => Need::Payload,
            Self::Read(_, Read::Has | Read::Ttl) => Need::Attributes,
            Self::Write(write) => write.need(),
            Self::Take(_) => Need::Bytes { size: None },
            Self::Copy(_) if slot == 1 => Need::Nothing,
            Self::Copy(_) | Self::Move(_) | Self::Require(_) | Self::Reclaim(_) => Need::Attributes,
        }
    }

    /// Whether it may count a TTL from the time of the write.
    pub(super) fn takes_expiry(&self) -> bool {
        match self {
            Self::Write(write) => !matches!(write.action, Action::Delete),
            Self::Read(..) | Self::Take(_) | Self::Require(_) | Self::Reclaim(_) => false,
            Self::Copy(_) | Self::Move(_) => false,
        }
    }

    /// Adds its changes to `draft`, and gives the answer that holds once they are committed.
    pub(super) fn apply(&self, draft: &mut Draft, costly_writes: bool) -> Result<Response, Error> {
        match self {
            Self::Read(_, read) => read.apply(draft, costly_writes),
            Self::Write(write) => {
                let allowed = write.is_allowed(draft, 0)?;
                if allowed {
                    write.apply(draft, 0)?;
                }
                Ok(Response::written(allowed))
            }
            Self::Take(_) => {
                let taken = draft.live(0)?.map(Stored::value).transpose()?;
                if taken.is_some() {
                    draft.change(0, Change::Delete);
                }
                Ok(Response::found(taken))
            }
            Self::Copy(_) | Self::Move(_) => {
                let Some(source) = draft.live(0)? else { return Ok(Response::written(false)) };
                draft.change(1, Change::Put(source.attributes.clone(), Source::Slot(0)));
                if matches!(self, Self::Move(_)) {
                    draft.change(0, Change::Delete);
                }
                Ok(Response::written(true))
            }
            Self::Require(_) => Ok(Response::written(draft.live(0)?.is_some())),
            Self::Reclaim(_) => Ok(Response::Done),
        }
    }
}

impl Read {
    /// The lifespan that this read must write back, if any.
    pub(super) fn renewal(
        self,
        stored: Lifespan,
        now: Timestamp,
        costly: bool,
    ) -> Option<Lifespan> {
        stored
            .renewal(now, costly)
            .filter(|_| matches!(self, Self::Get | Self::Load { renew: true }))
    }

    /// The answer for a live entry.
    pub(super) fn answer(self, live: &Stored, remaining: Remaining) -> Result<Response, Error> {
        Ok(match self {
            Self::Get => Response::Value(live.value()?),
            Self::Has => Response::Present,
            Self::Ttl => Response::Remaining(remaining),
            Self::Load { .. } => Response::Entry(Box::new((live.value()?, remaining))),
        })
    }

    fn apply(self, draft: &mut Draft, costly_writes: bool) -> Result<Response, Error> {
        let Some(live) = draft.live(0)? else { return Ok(Response::Missing) };
        let mut attributes = live.attributes.clone();
        let renewal = self.renewal(attributes.lifespan, draft.now, costly_writes);
        attributes.lifespan = renewal.unwrap_or(attributes.lifespan);
        let answer = self.answer(live, Remaining::new(attributes.lifespan, draft.now))?;
        if renewal.is_some() {
            draft.slots[0].change = Some(Change::Put(attributes, Source::Slot(0)));
        }
        Ok(answer)
    }
}

impl Write {
    fn need(&self) -> Need {
        match (&self.guard, &self.action) {
            (Guard::Equals(expected), _) if expected.is_stream() => Need::Payload,
            (Guard::Equals(expected), _) => Need::Bytes { size: Some(expected.size()) },
            (Guard::Always, Action::Set(_, Staged { kept: None, .. })) => Need::Nothing,
            _ => Need::Attributes,
        }
    }

    /// Whether the guard holds, and there is an entry to act on if the action needs one.
    fn is_allowed(&self, draft: &Draft, slot: usize) -> Result<bool, Error> {
        let is_damaged = matches!(draft.slots[slot].state, State::Damaged(_));
        if is_damaged && self.guard.is_always() && !matches!(self.action, Action::Expire(_)) {
            return Ok(true);
        }
        let live = draft.live(slot)?;
        let guard_holds = match (&self.guard, live) {
            (Guard::Always, _) | (Guard::Absent, None) | (Guard::Present, Some(_)) => true,
            (Guard::Equals(expected), Some(live)) => **expected == live.value()?,
            (Guard::Absent, Some(_)) | (Guard::Present | Guard::Equals(_), None) => false,
        };
        Ok(guard_holds && (live.is_some() || matches!(self.action, Action::Set(..))))
    }

    fn apply(&self, draft: &mut Draft, slot: usize) -> Result<(), Error> {
        let live = draft.live(slot).ok().flatten().map(|live| &live.attributes);
        let lifespan = |staged: &Staged| staged.lifespan(draft.now, live.map(|live| live.lifespan));
        let change = match &self.action {
            Action::Set(value, staged) => {
                Change::Put(Attributes::new(lifespan(staged)), Source::New(value.clone()))
            }
            Action::Expire(staged) => {
                let mut attributes = Attributes::new(lifespan(staged));
                attributes.labels = live.map(|live| live.labels.clone()).unwrap_or_default();
                Change::Put(attributes, Source::Slot(slot))
            }
            Action::Delete => Change::Delete,
        };
        // A value that is expired on arrival only removes the old one, and makes no event.
        let is_over = matches!(&change, Change::Put(new, _) if new.lifespan.is_over(draft.now));
        draft.change(slot, if is_over { Change::Delete } else { change });
        Ok(())
    }
}
