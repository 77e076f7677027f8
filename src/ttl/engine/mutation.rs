//! What each operation does: a pure function from what is stored, and the time, to changes and an answer.

use std::slice;

use bytes::Bytes;

use super::{
    draft::{Change, Draft, Source, State, Stored},
    tag_lists,
};
use crate::protocol::{
    Attributes, Count, Error, Guard, Key, Labels, Lifespan, Remaining, Response, Staged, Timestamp,
    Value,
};

/// The length of `i64::MIN` as text.
const LONGEST_INTEGER: u64 = 20;

/// An operation that may have to change what is stored. Even a read may: it renews an idle entry, and
/// removes an expired one.
pub(in crate::ttl) enum Mutation {
    Read(Key, Read),
    Write(Key, Write),
    /// A write for each key, of which all are made or none.
    Atomic(Vec<Key>, Vec<Write>),
    /// With the expiry of a new counter.
    Increment(Key, i64, Staged),
    Take(Key),
    /// The source, and a destination that differs from it.
    Copy([Key; 2]),
    /// As `Copy`, and removes the source.
    Move([Key; 2]),
    /// Changes one member of a [list of tagged keys](tag_lists).
    EditTagList {
        list: Key,
        member: Key,
        edit: tag_lists::Edit,
    },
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
    pub(in crate::ttl) guard: Guard,
    pub(in crate::ttl) action: Action,
}

pub(in crate::ttl) enum Action {
    /// With `keep_labels`, a live value's labels take the place of `labels`.
    Set {
        value: Value,
        expiry: Staged,
        labels: Option<Labels>,
        keep_labels: bool,
    },
    Expire(Staged),
    Delete,
    /// Changes nothing. The answer says whether the guard holds for a live value.
    Check,
}

/// How much of an entry a mutation has to see.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    Nothing,
    Attributes,
    /// The payload. A stream is not downloaded.
    Payload,
    /// The bytes of the payload. A stream is downloaded, unless it is too long to be of use.
    Bytes {
        max_size: u64,
    },
}

impl Mutation {
    /// Its keys, each once. The draft has a slot for each, in this order.
    pub(in crate::ttl) fn keys(&self) -> &[Key] {
        match self {
            Self::Read(key, _)
            | Self::Write(key, _)
            | Self::Increment(key, ..)
            | Self::Take(key)
            | Self::EditTagList { list: key, .. } => slice::from_ref(key),
            Self::Copy(keys) | Self::Move(keys) => keys,
            Self::Atomic(keys, _) | Self::Reclaim(keys) => keys,
        }
    }

    pub(super) fn need(&self, slot: usize) -> Need {
        match self {
            Self::Read(_, Read::Get | Read::Load { .. }) => Need::Payload,
            Self::Read(_, Read::Has | Read::Ttl) => Need::Attributes,
            Self::Write(_, write) => write.need(),
            // A store that has no commit may have to put the old value back.
            Self::Atomic(_, writes) => writes[slot].need().max(Need::Attributes),
            Self::Increment(..) => Need::Bytes { max_size: LONGEST_INTEGER },
            Self::Take(_) | Self::EditTagList { .. } => Need::Bytes { max_size: u64::MAX },
            Self::Copy(_) if slot == 1 => Need::Nothing,
            Self::Copy(_) | Self::Move(_) | Self::Reclaim(_) => Need::Attributes,
        }
    }

    /// Whether it may count a TTL from the time of the write.
    pub(super) fn takes_expiry(&self) -> bool {
        match self {
            Self::Write(_, write) => matches!(write.action, Action::Set { .. } | Action::Expire(_)),
            Self::Atomic(..) | Self::Increment(..) => true,
            Self::EditTagList { .. } => false,
            Self::Read(..) | Self::Take(_) | Self::Reclaim(_) => false,
            Self::Copy(_) | Self::Move(_) => false,
        }
    }

    /// Adds its changes to `draft`, and gives the answer that holds once they are committed.
    pub(super) fn apply(&self, draft: &mut Draft, costly_writes: bool) -> Result<Response, Error> {
        match self {
            Self::Read(_, read) => read.apply(draft, costly_writes),
            Self::Atomic(_, writes) => apply_all(writes, draft).map(Response::written),
            Self::Increment(_, by, expiry) => increment(draft, *by, expiry),
            Self::EditTagList { member, edit, .. } => {
                tag_lists::edit(draft, member, *edit).map(|()| Response::Done)
            }
            Self::Write(_, write) => {
                let allowed = write.is_allowed(draft, 0)?;
                if allowed {
                    write.apply(draft, 0);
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
            Self::Reclaim(_) => Ok(Response::Done),
        }
    }
}

/// Makes every write, if all are allowed. Deleting a key that is missing is no failure here.
fn apply_all(writes: &[Write], draft: &mut Draft) -> Result<bool, Error> {
    for (slot, write) in writes.iter().enumerate() {
        let always_holds = write.guard.is_always() && matches!(write.action, Action::Delete);
        if !always_holds && !write.is_allowed(draft, slot)? {
            return Ok(false);
        }
    }
    writes.iter().enumerate().for_each(|(slot, write)| write.apply(draft, slot));
    Ok(true)
}

fn increment(draft: &mut Draft, by: i64, expiry: &Staged) -> Result<Response, Error> {
    let (value, attributes) = match draft.live(0)? {
        Some(live) => {
            let text = live.value()?.into_bytes().map_err(|_| Error::NotAnInteger)?;
            (Count::add(Some(&text), by)?, live.attributes.clone())
        }
        None => (Count::add(None, by)?, Attributes::new(expiry.lifespan(draft.now, None))),
    };
    let count = Count::new(value, Remaining::new(attributes.lifespan, draft.now));
    let text = Bytes::copy_from_slice(itoa::Buffer::new().format(value).as_bytes());
    draft.put(0, attributes, Source::New(text.into()));
    Ok(Response::Count(Box::new(count)))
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
            Self::Get => Response::Value(live.typed_value()?),
            Self::Has => Response::Present,
            Self::Ttl => Response::Remaining(remaining),
            Self::Load { .. } => Response::Entry(Box::new((live.typed_value()?, remaining))),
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
            (Guard::Equals(expected), _) => Need::Bytes { max_size: expected.size() },
            (
                Guard::Always,
                Action::Set {
                    expiry: Staged { kept: None, .. },
                    labels: None,
                    keep_labels: false,
                    ..
                },
            ) => Need::Nothing,
            _ => Need::Attributes,
        }
    }

    /// Whether the guard holds, and there is an entry to act on if the action needs one.
    fn is_allowed(&self, draft: &Draft, slot: usize) -> Result<bool, Error> {
        let is_damaged = matches!(draft.slots[slot].state, State::Damaged(_));
        if is_damaged
            && self.guard.is_always()
            && matches!(self.action, Action::Set { .. } | Action::Delete)
        {
            return Ok(true);
        }
        let live = draft.live(slot)?;
        let guard_holds = match (&self.guard, live) {
            (Guard::Always, _) | (Guard::Absent, None) | (Guard::Present, Some(_)) => true,
            (Guard::Equals(expected), Some(live)) => **expected == live.value()?,
            (Guard::Tagged(tag), Some(live)) => live.attributes.labels.has_tag(tag),
            (Guard::Absent, Some(_))
            | (Guard::Present | Guard::Equals(_) | Guard::Tagged(_), None) => false,
        };
        Ok(guard_holds && (live.is_some() || matches!(self.action, Action::Set { .. })))
    }

    fn apply(&self, draft: &mut Draft, slot: usize) {
        let live = draft.live(slot).ok().flatten().map(|live| &live.attributes);
        let live_labels = live.map(|live| &live.labels);
        let (expiry, labels, source) = match &self.action {
            Action::Set { value, expiry, labels, keep_labels } => {
                let labels = live_labels.filter(|_| *keep_labels).or(labels.as_ref());
                (expiry, labels, Source::New(value.clone()))
            }
            Action::Expire(expiry) => (expiry, live_labels, Source::Slot(slot)),
            Action::Delete => return draft.change(slot, Change::Delete),
            Action::Check => return,
        };
        let mut attributes =
            Attributes::new(expiry.lifespan(draft.now, live.map(|old| old.lifespan)));
        attributes.labels = labels.cloned().unwrap_or_default();
        draft.put(slot, attributes, source);
    }
}
