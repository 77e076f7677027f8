//! A commit in the making: the entries that an operation has read, and its changes to them.

use std::mem;

use bytes::Bytes;
use smallvec::SmallVec;

use crate::protocol::{Attributes, Error, Found, Key, Timestamp, Value};

pub(super) type Slots = SmallVec<Slot, 1>;

pub(super) struct Draft {
    /// One for each key of the operation, in its order.
    pub(super) slots: Slots,
    /// The one time at which the operation takes place.
    pub(super) now: Timestamp,
    /// Whether the caller's answer depends on the changes. It does not if they only remove expired
    /// entries and renew idle ones.
    pub(super) is_callers_write: bool,
}

pub(super) struct Slot {
    pub(super) key: Key,
    pub(super) state: State,
    pub(super) change: Option<Change>,
}

/// What is stored under a key.
pub(super) enum State {
    /// The operation replaces it whatever it is, so the store was not asked.
    Unread,
    Missing,
    /// A store's answer starts out as this. [`Slot::expire`] corrects it once the clock is read.
    Live(Stored),
    /// To the operation it is missing. The commit removes or replaces it, and logs its event.
    Expired(Stored),
    /// The store cannot read it. Only an unconditional write gets past this error.
    Damaged(Error),
}

pub(super) struct Stored {
    pub(super) attributes: Attributes,
    /// An indexed store gives it only when asked.
    pub(super) payload: Option<Value>,
    /// The bytes of a stream, if the operation needs them.
    pub(super) downloaded: Option<Bytes>,
    /// The value as a store without versions gave it, for the guard of the write that follows.
    pub(super) raw: Option<Value>,
}

pub(super) enum Change {
    Put(Attributes, Source),
    Delete,
}

/// Where the payload of a put comes from.
pub(super) enum Source {
    New(Value),
    /// The entry in the slot with this index.
    Slot(usize),
}

impl Draft {
    /// The live entry in a slot. An expired one is missing.
    pub(super) fn live(&self, slot: usize) -> Result<Option<&Stored>, Error> {
        match &self.slots[slot].state {
            State::Live(stored) => Ok(Some(stored)),
            State::Unread | State::Missing | State::Expired(_) => Ok(None),
            State::Damaged(error) => Err(error.clone()),
        }
    }

    /// Makes a change that the caller has asked for.
    pub(super) fn change(&mut self, slot: usize, change: Change) {
        self.slots[slot].change = Some(change);
        self.is_callers_write = true;
    }

    /// Stores a value for the caller. One that is expired on arrival only removes the old value, and
    /// makes no event.
    pub(super) fn put(&mut self, slot: usize, attributes: Attributes, source: Source) {
        let is_over = attributes.lifespan.is_over(self.now);
        self.change(slot, if is_over { Change::Delete } else { Change::Put(attributes, source) });
    }

    /// The slots that have a change, with that change.
    pub(super) fn changes(&self) -> impl Iterator<Item = (&Slot, &Change)> {
        self.slots.iter().filter_map(|slot| Some((slot, slot.change.as_ref()?)))
    }

    /// The bytes of the keys, and of the old and new payloads that it has in memory.
    pub(super) fn bytes(&self) -> usize {
        let of_slot = |slot: &Slot| {
            let old = slot.state.stored();
            let new = match &slot.change {
                Some(Change::Put(_, Source::New(value))) => value.payload(),
                _ => None,
            };
            let old =
                old.and_then(|old| old.downloaded.as_ref().or(old.payload.as_ref()?.payload()));
            slot.key.len() + old.into_iter().chain(new).map(Bytes::len).sum::<usize>()
        };
        self.slots.iter().map(of_slot).sum()
    }

    /// The expired entries, with their keys.
    pub(super) fn expired(&self) -> impl Iterator<Item = (&Key, &Stored)> {
        self.slots.iter().filter_map(|slot| match &slot.state {
            State::Expired(stored) => Some((&slot.key, stored)),
            _ => None,
        })
    }
}

impl Slot {
    /// Notes that its entry has expired, and so has to go unless the operation replaces it.
    pub(super) fn expire(&mut self) {
        if let State::Live(old) = mem::replace(&mut self.state, State::Missing) {
            (self.state, self.change) = (State::Expired(old), Some(Change::Delete));
        }
    }
}

impl State {
    /// The entry, live or expired.
    pub(super) fn stored(&self) -> Option<&Stored> {
        match self {
            Self::Live(stored) | Self::Expired(stored) => Some(stored),
            Self::Unread | Self::Missing | Self::Damaged(_) => None,
        }
    }

    /// Turns the error for a damaged entry into that state.
    pub(super) fn or_damaged(read: Result<Self, Error>) -> Result<Self, Error> {
        match read {
            Err(error @ Error::Damaged { .. }) => Ok(Self::Damaged(error)),
            read => read,
        }
    }
}

/// Any entry counts as live until the engine has looked at the clock.
impl From<Found> for State {
    fn from(found: Found) -> Self {
        match found {
            Found::Missing => Self::Missing,
            Found::Entry(entry) => Self::Live(Stored::new(entry.attributes, entry.payload, None)),
            Found::Damaged(error) => Self::Damaged(error),
        }
    }
}

impl Stored {
    pub(super) fn new(attributes: Attributes, payload: Option<Value>, raw: Option<Value>) -> Self {
        Self { attributes, payload, downloaded: None, raw }
    }

    /// The payload, as bytes if it is a stream that was downloaded.
    pub(super) fn value(&self) -> Result<Value, Error> {
        let value = self.downloaded.clone().map(Value::from).or_else(|| self.payload.clone());
        value.ok_or_else(|| Error::store("it left out a payload that was asked for"))
    }

    /// The [`value`](Self::value) with its content type, as a read gives it.
    pub(super) fn typed_value(&self) -> Result<Value, Error> {
        Ok(self.value()?.with_content_type(self.attributes.labels.content_type()))
    }
}
