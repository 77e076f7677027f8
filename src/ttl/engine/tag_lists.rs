//! The tag index of a plain store that has none of its own. `docs/formats.md` describes it.
//!
//! The keys that carry a tag are listed in a few entries of the store itself, so the index holds
//! across restarts and instances. A key joins its list before its entry is written and leaves it
//! afterwards, so a failure can leave an extra key on a list, but never leave a key out. `tagged`
//! skips the extra keys.
//!
//! Another service may tag a key again while this one takes it off its list. So a key leaves in two
//! [edits](Edit), with a look at its entry between them, and a writer joins once more after its write.

use std::iter;

use bytes::Bytes;

use super::draft::{Change, Draft, Source, Stored};
use crate::protocol::{Attributes, Error, Key, Lifespan, RESERVED_PREFIX, Timestamp};

/// How many lists a tag has. A write rewrites one of them, and `tagged` reads them all.
const LISTS: u8 = 16;
const FORMAT: u8 = 1;
/// How long a key that nobody takes off stays listed after its entry, for clocks that differ.
const GRACE_MILLIS: u64 = 60_000;

/// That `key` carries `tag`.
#[derive(Clone, PartialEq)]
pub(in crate::ttl) struct Membership {
    pub(in crate::ttl) tag: Key,
    pub(in crate::ttl) key: Key,
}

impl Membership {
    /// The key of the list that it belongs in.
    pub(super) fn list(&self) -> Key {
        let sum = self.key.iter().fold(0_u8, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte));
        list_key(&self.tag, sum % LISTS)
    }
}

pub(in crate::ttl) fn lists_of(tag: &Key) -> impl Iterator<Item = Key> {
    (0..LISTS).map(move |number| list_key(tag, number))
}

fn list_key(tag: &Key, number: u8) -> Key {
    Key::new([RESERVED_PREFIX, format!("tag/{number:x}/").as_bytes(), tag].concat())
}

/// A change to one key of a list.
#[derive(Clone, Copy)]
pub(in crate::ttl) enum Edit {
    /// Lists the key, with no mark, for an entry that may live until this time.
    Join(Timestamp),
    /// Marks the key with a random number. It stays listed.
    Mark(u64),
    /// Removes the key if it still has this mark.
    Remove(u64),
}

#[derive(Clone, PartialEq)]
pub(in crate::ttl) struct Member {
    pub(in crate::ttl) key: Key,
    /// When it leaves the list at the latest.
    until: Timestamp,
    /// Zero, or the mark of whoever is about to remove it.
    mark: u64,
}

pub(in crate::ttl) fn members(list: &[u8]) -> Result<Vec<Member>, Error> {
    let damaged = || Error::damaged("a list of tagged keys");
    let mut rest = list.strip_prefix(&[FORMAT]).ok_or_else(damaged)?;
    let members = Vec::from_iter(iter::from_fn(|| {
        let (until, after_until) = rest.split_first_chunk()?;
        let (mark, after_mark) = after_until.split_first_chunk()?;
        let (len, after_len) = after_mark.split_first_chunk()?;
        let key;
        (key, rest) = after_len.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        let until = Timestamp::from_millis(u64::from_be_bytes(*until));
        Some(Member { key: Key::new(key), until, mark: u64::from_be_bytes(*mark) })
    }));
    if rest.is_empty() { Ok(members) } else { Err(damaged()) }
}

fn encode(members: &[Member]) -> Bytes {
    let mut list = vec![FORMAT];
    for Member { key, until, mark } in members {
        list.extend(until.as_millis().to_be_bytes());
        list.extend(mark.to_be_bytes());
        list.extend((key.len() as u32).to_be_bytes());
        list.extend(key.as_bytes());
    }
    list.into()
}

/// Edits the list in the draft's one slot. The list ends with its last member.
pub(super) fn edit(draft: &mut Draft, key: &Key, edit: Edit) -> Result<(), Error> {
    let list = draft.live(0)?.map(|list| list.value()?.into_bytes()).transpose()?;
    let mut members = list.as_deref().map(members).transpose()?.unwrap_or_default();
    let old = members.iter().find(|member| member.key == *key).cloned();
    let new = match edit {
        Edit::Join(until) => {
            let until = until.plus(GRACE_MILLIS);
            let until = old.as_ref().map_or(until, |old| old.until.max(until));
            Some(Member { key: key.clone(), until, mark: 0 })
        }
        Edit::Mark(mark) => old.clone().map(|old| Member { mark, ..old }),
        Edit::Remove(mark) => old.clone().filter(|old| old.mark != mark),
    };
    if new == old {
        return Ok(());
    }
    members.retain(|each| each.key != *key && !Lifespan::until(each.until).is_over(draft.now));
    members.extend(new);
    let change = match members.iter().map(|member| member.until).max() {
        Some(last) => Change::Put(
            Attributes::new(Lifespan::until(last)),
            Source::New(encode(&members).into()),
        ),
        None => Change::Delete,
    };
    draft.change(0, change);
    Ok(())
}

/// The tags of the entries that the caller's write puts, each with the latest time it can last to.
pub(super) fn joining(draft: &Draft) -> Vec<(Membership, Timestamp)> {
    let mut joining = Vec::new();
    for (slot, change) in draft.changes().filter(|_| draft.is_callers_write) {
        if let Change::Put(new, _) = change {
            joining.extend(memberships(&slot.key, new).map(|each| (each, new.lifespan.cap())));
        }
    }
    joining
}

/// The tags that the draft's changes take from their keys.
pub(super) fn leaving(draft: &Draft) -> Vec<Membership> {
    let mut leaving = Vec::new();
    for (slot, change) in draft.changes() {
        let Some(Stored { attributes: old, .. }) = slot.state.stored() else { continue };
        let stays = |each: &Membership| matches!(change, Change::Put(new, _) if new.labels.has_tag(&each.tag));
        leaving.extend(memberships(&slot.key, old).filter(|each| !stays(each)));
    }
    leaving
}

fn memberships(key: &Key, attributes: &Attributes) -> impl Iterator<Item = Membership> {
    attributes.labels.tags().map(|tag| Membership { tag: Key::new(tag), key: key.clone() })
}

/// Any bytes decode to a list that round-trips, or not at all.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(input: &[u8]) {
    if let Ok(list) = members(input) {
        assert!(members(&encode(&list)).is_ok_and(|again| again == list));
    }
}
