//! The tag index of a plain store that has none of its own. `docs/formats.md` describes it.
//!
//! The keys that carry a tag are listed in a few entries of the store itself, so the index holds across
//! restarts and instances. A key joins its list before its entry is written and leaves it afterwards,
//! so a failure can leave a key too many, which `tagged` weeds out, but never one too few.

use std::iter;

use bytes::Bytes;

use super::draft::{Change, Draft, Source, Stored};
use crate::protocol::{Attributes, Error, Key, Lifespan, RESERVED_PREFIX, Timestamp};

/// How many lists a tag has. A write rewrites one of them, and `tagged` reads them all.
const LISTS: u8 = 16;
const FORMAT: u8 = 1;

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

/// The keys in a list, each with the latest time that its entry can live to.
pub(in crate::ttl) fn members(list: &[u8]) -> Result<Vec<(Key, Timestamp)>, Error> {
    let damaged = || Error::damaged("a list of tagged keys");
    let mut rest = list.strip_prefix(&[FORMAT]).ok_or_else(damaged)?;
    let members = Vec::from_iter(iter::from_fn(|| {
        let (until, after_until) = rest.split_first_chunk()?;
        let (len, after_len) = after_until.split_first_chunk()?;
        let key;
        (key, rest) = after_len.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        Some((Key::new(key), Timestamp::from_millis(u64::from_be_bytes(*until))))
    }));
    if rest.is_empty() { Ok(members) } else { Err(damaged()) }
}

fn encode(members: &[(Key, Timestamp)]) -> Bytes {
    let mut list = vec![FORMAT];
    for (key, until) in members {
        list.extend(until.as_millis().to_be_bytes());
        list.extend((key.len() as u32).to_be_bytes());
        list.extend(key.as_bytes());
    }
    list.into()
}

/// Keeps `key` in the list in the draft's one slot `until` at least that time, or removes it. The list
/// ends with its last member.
pub(super) fn edit(draft: &mut Draft, key: &Key, until: Option<Timestamp>) -> Result<(), Error> {
    let list = draft.live(0)?.map(|list| list.value()?.into_bytes()).transpose()?;
    let mut members = list.as_deref().map(members).transpose()?.unwrap_or_default();
    let listed_until = members.iter().find(|member| member.0 == *key).map(|member| member.1);
    if until.map_or(listed_until.is_none(), |until| listed_until >= Some(until)) {
        return Ok(());
    }
    members.retain(|(member, until)| member != key && !Lifespan::until(*until).is_over(draft.now));
    members.extend(until.map(|until| (key.clone(), until)));
    let change = match members.iter().map(|member| member.1).max() {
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
