//! Listing keys, a page at a time. A listing holds no table open between two pages.

use std::sync::Arc;

use futures_util::{TryStreamExt, stream};

use super::{database::Database, engine::Slice, files::blocking, record::Record, rows};
use crate::protocol::{Error, Key, Listed, Listing, Timestamp};

const PAGE: usize = 1024;

/// Some keys, and the row to go on after if there may be more.
type Page = (Vec<Listed>, Option<Slice>);

pub(super) fn keys(database: &Arc<Database>, prefix: &Key) -> Listing {
    under(database, rows::entry(prefix), rows::ENTRIES.len(), |stored| {
        Record::decode_attributes(stored).ok().map(|attributes| attributes.deadline())
    })
}

pub(super) fn tagged(database: &Arc<Database>, tag: &Key) -> Listing {
    let prefix = rows::tagged(tag, b"");
    under(database, prefix.clone(), prefix.len(), |_| None)
}

pub(super) fn due(database: &Arc<Database>, now: Timestamp) -> Listing {
    paged(database, move |database, after| database.due.page(&database.tree, now, after, PAGE))
}

/// Lists the rows that start with `prefix`. Each holds its entry's key from `key_start` on.
fn under(
    database: &Arc<Database>,
    prefix: Slice,
    key_start: usize,
    deadline: fn(&[u8]) -> Option<Timestamp>,
) -> Listing {
    paged(database, move |database, after| {
        database.tree.scan_after(&prefix, after, |found| {
            let (mut page, mut last) = (Vec::new(), None);
            for row in found.take(PAGE) {
                let (row, stored) = row?;
                page.push(Listed { key: Key::new(&row[key_start..]), deadline: deadline(&stored) });
                last = (page.len() == PAGE).then_some(row);
            }
            Ok((page, last))
        })
    })
}

fn paged<F>(database: &Arc<Database>, read: F) -> Listing
where
    F: Fn(&Database, Option<Slice>) -> Result<Page, Error> + Clone + Send + 'static,
{
    let database = Arc::clone(database);
    let pages = stream::try_unfold(Some(None), move |cursor: Option<Option<Slice>>| {
        let (database, read) = (Arc::clone(&database), read.clone());
        async move {
            let Some(after) = cursor else { return Ok::<_, Error>(None) };
            let (page, next) = blocking(move || read(&database, after)).await?;
            Ok(Some((stream::iter(page.into_iter().map(Ok)), next.map(Some))))
        }
    });
    Listing::new(pages.try_flatten())
}
