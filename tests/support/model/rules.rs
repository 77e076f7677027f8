//! What each call does to one entry, with no faults and no doubt.

use std::time::Duration;

use bytes::Bytes;
use tower_ttl::Expiry;

use super::call::{Answer, Call, Condition, Name, Ttl, epoch_millis, incremented, updated};

pub(super) const NEVER: u64 = u64::MAX;

/// Times are in epoch milliseconds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) value: Bytes,
    pub(super) deadline: u64,
    /// How far a read moves the deadline. Zero for a fixed one.
    pub(super) idle: u64,
    /// The latest that the deadline can become.
    cap: u64,
    pub(super) tag: Option<Name>,
}

/// The layer's settings, and the time.
#[derive(Debug)]
pub(super) struct Rules {
    pub(super) default: Expiry,
    pub(super) max_ttl: Option<Duration>,
    pub(super) now: u64,
}

impl Rules {
    pub(super) fn is_live(&self, entry: &Entry) -> bool {
        self.now < entry.deadline
    }

    pub(super) fn live(&self, stored: Option<Entry>) -> Option<Entry> {
        stored.filter(|entry| self.is_live(entry))
    }

    /// The answer to `call`, and what `key` holds afterwards.
    pub(super) fn apply(
        &self,
        call: &Call,
        key: Name,
        live: Option<Entry>,
    ) -> (Answer, Option<Entry>) {
        let equals = |old: &Bytes| live.as_ref().is_some_and(|entry| entry.value == *old);
        let matches = |old: &Option<Bytes>| old.as_ref().map_or(live.is_some(), equals);
        let write = |value: &Bytes, ttl| (Answer::Flag(true), self.written(value, ttl, &live));
        let with_tag = |entry: Option<Entry>, tag| entry.map(|entry| Entry { tag, ..entry });
        let asked = |expiry: &Option<Expiry>| expiry.map_or(Ttl::Default, Ttl::Typed);
        let (old_value, old_tag) = live.as_ref().map(|old| (old.value.clone(), old.tag)).unzip();
        match (call, &live) {
            (
                Call::Set(_, _, Ttl::Invalid, _)
                | Call::SetStream(_, _, Ttl::Invalid)
                | Call::SetTagged(_, _, Ttl::Invalid, _),
                _,
            ) => (Answer::InvalidTtl, live),
            (Call::SetTagged(_, value, ttl, tag), _) => {
                (Answer::Flag(true), with_tag(self.written(value, *ttl, &live), Some(*tag)))
            }
            (Call::Carries(_, tag), _) => (Answer::Flag(old_tag == Some(Some(*tag))), live),
            (Call::Increment(_, by, expiry), _) => match incremented(old_value.as_ref(), *by) {
                Ok(count) => {
                    let value = Bytes::from(count.to_string());
                    let new = self.written(&value, asked(expiry), &None);
                    (Answer::Count(count), live.map(|old| Entry { value, ..old }).or(new))
                }
                Err(answer) => (answer, live),
            },
            (Call::Update(_, expiry), _) => {
                let ttl = if live.is_some() { Ttl::Typed(Expiry::Keep) } else { asked(expiry) };
                let value = updated(old_value);
                let after = with_tag(self.written(&value, ttl, &live), old_tag.flatten());
                (Answer::Value(value), after)
            }
            (Call::BrokenUpload(_), _) => (Answer::BrokenBody, live),
            (Call::Set(_, value, ttl, Condition::Always) | Call::SetStream(_, value, ttl), _)
            | (Call::Set(_, value, ttl, Condition::Absent), None)
            | (Call::Set(_, value, ttl, Condition::Present), Some(_)) => write(value, *ttl),
            (Call::Set(_, value, ttl, Condition::Equals(old)), _) if equals(old) => {
                write(value, *ttl)
            }
            (Call::Expire(_, expiry, old), Some(entry)) if matches(old) => {
                let (answer, after) = write(&entry.value, Ttl::Typed(*expiry));
                (answer, with_tag(after, entry.tag))
            }
            (Call::Delete(_, old), _) if matches(old) => (Answer::Flag(true), None),
            (Call::Set(..) | Call::Expire(..) | Call::Delete(..), _) => (Answer::Flag(false), live),
            (Call::Has(_), _) => (Answer::Flag(live.is_some()), live),
            (Call::Require(_) | Call::Copy(..) | Call::Rename(..), None) => {
                (Answer::KeyNotFound(key.into()), None)
            }
            (_, None) => (Answer::Missing, None),
            (Call::Get(_) | Call::Require(_) | Call::Stream(_), Some(entry)) => {
                let deadline = (self.now + entry.idle).min(entry.cap).max(entry.deadline);
                (Answer::Value(entry.value.clone()), Some(Entry { deadline, ..entry.clone() }))
            }
            (Call::Take(_), Some(entry)) => (Answer::Value(entry.value.clone()), None),
            (Call::Ttl(_), Some(entry)) => {
                let deadline = Some(entry.deadline).filter(|&deadline| deadline != NEVER);
                (Answer::Expires(deadline, deadline.map(|deadline| deadline - self.now)), live)
            }
            (Call::Rename(from, to), _) if from != to => (Answer::Done, None),
            (Call::Copy(..) | Call::Rename(..), _) => (Answer::Done, live),
            (Call::Atomic(_) | Call::Tagged(_) | Call::DeleteTagged(_), _)
            | (Call::Keys(_) | Call::Clear | Call::Sweep, _) => unreachable!("it has no one key"),
        }
    }

    /// Whether `call` leaves the same under its key, whatever was there.
    pub(super) fn overwrites(&self, call: &Call) -> bool {
        match *call {
            Call::Set(_, _, ttl, Condition::Always)
            | Call::SetStream(_, _, ttl)
            | Call::SetTagged(_, _, ttl, _) => {
                !matches!(ttl, Ttl::Invalid) && self.expiry(ttl) != Expiry::Keep
            }
            _ => matches!(call, Call::Delete(_, None)),
        }
    }

    fn expiry(&self, ttl: Ttl) -> Expiry {
        match ttl {
            Ttl::Default | Ttl::Invalid => self.default,
            Ttl::Typed(expiry) => expiry,
            Ttl::UntypedSeconds(seconds) => Duration::from_secs(seconds.max(0) as u64).into(),
        }
    }

    fn written(&self, value: &Bytes, ttl: Ttl, live: &Option<Entry>) -> Option<Entry> {
        let millis =
            |span: Duration| span.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(NEVER);
        let after = |span| self.now.saturating_add(millis(span));
        let expiry = match (self.expiry(ttl), live) {
            (Expiry::Keep, None) => self.default,
            (expiry, _) => expiry,
        };
        let (deadline, idle, cap) = match (expiry, live) {
            (Expiry::Keep, Some(old)) => (old.deadline, old.idle, old.cap),
            (Expiry::Keep | Expiry::Never, _) => (NEVER, 0, NEVER),
            (Expiry::After(span), _) => (after(span), 0, after(span)),
            (Expiry::At(time), _) => (epoch_millis(time), 0, epoch_millis(time)),
            (Expiry::Idle { idle, max }, _) => {
                (after(idle), millis(idle), max.map_or(NEVER, after))
            }
        };
        let cap = cap.min(self.max_ttl.map_or(NEVER, after));
        // A fixed deadline stays where it is.
        let idle = if deadline < cap { idle } else { 0 };
        let (value, deadline) = (value.clone(), deadline.min(cap));
        self.live(Some(Entry { value, deadline, idle, cap, tag: None }))
    }
}
