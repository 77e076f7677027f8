//! Finding entries. redb does not check a page as it reads it, so damage can hide an entry. A key
//! counts as missing only if the `keys` table, which has pages of its own, lacks it too.

use std::{collections::BTreeMap, ops::Bound};

use redb::{ReadableTable, Value};

use super::{failure::Failure, record::Record};
use crate::protocol::{Error, Key, Listed, Timestamp};

pub(super) const PAGE: usize = 1024;

/// Some keys, and the table key to go on after if there may be more.
pub(super) type Page = (Vec<Listed>, Option<Vec<u8>>);

/// For a key that has no entry. The inner error is damage.
pub(super) fn confirm_missing(
    keys: &impl ReadableTable<&'static [u8], ()>,
    key: &Key,
) -> Result<Result<(), Error>, Failure> {
    let lost = keys.get(key.as_bytes())?.is_some();
    Ok(if lost { Err(Error::damaged("an entry is lost")) } else { Ok(()) })
}

/// The keys that either table has. One without a sound entry has no deadline.
pub(super) fn list(
    entries: &impl ReadableTable<&'static [u8], &'static [u8]>,
    keys: &impl ReadableTable<&'static [u8], ()>,
    prefix: &Key,
    after: Option<&[u8]>,
) -> Result<Page, Failure> {
    let mut found = scan(keys, prefix, after, |_, ()| None)?;
    found.extend(scan(entries, prefix, after, |key, stored| {
        Record::decode(key, stored).ok().map(|record| record.lifespan.deadline())
    })?);
    let page: Vec<_> =
        found.into_iter().take(PAGE).map(|(key, deadline)| Listed { key, deadline }).collect();
    let next = page.get(PAGE - 1).map(|last| last.key.to_vec());
    Ok((page, next))
}

/// Stops at a key that damage has put before `after`, so that a listing always ends.
fn scan<V: Value + 'static>(
    table: &impl ReadableTable<&'static [u8], V>,
    prefix: &Key,
    after: Option<&[u8]>,
    deadline: impl Fn(&[u8], V::SelfType<'_>) -> Option<Timestamp>,
) -> Result<BTreeMap<Key, Option<Timestamp>>, Failure> {
    let from = after.map_or(Bound::Included(prefix.as_bytes()), Bound::Excluded);
    let mut found = BTreeMap::new();
    for row in table.range((from, Bound::Unbounded))?.take(PAGE) {
        let (key, stored) = row?;
        let key = key.value();
        if !key.starts_with(prefix) || Some(key) <= after {
            break;
        }
        found.insert(Key::new(key), deadline(key, stored.value()));
    }
    Ok(found)
}
