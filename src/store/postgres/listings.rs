//! Listing and clearing keys, a page at a time. Nothing is held on the server between two pages.

use std::sync::Arc;

use futures_util::{TryStreamExt, stream};
use tokio_postgres::Row;

use super::{
    columns::{Columns, id_range, millis, only, successor},
    database::{Database, Flush},
    failure::Failure,
};
use crate::protocol::{Error, Key, Listed, Listing, Timestamp, Version};

const PAGE: i32 = 1024;
/// As many as a sweeper reclaims in one commit.
const DUE_PAGE: i32 = 256;

pub(super) fn keys(database: &Arc<Database>, prefix: Key) -> Listing {
    let (low, high) = id_range(&prefix);
    paged(database, low, move |database, low| {
        let (high, prefix) = (high.clone(), prefix.to_vec());
        async move {
            let rows = database.call("keys", &[&low, &high, &prefix, &PAGE]).read().await?;
            Ok((next_id(&rows)?, rows))
        }
    })
}

pub(super) fn tagged(database: &Arc<Database>, tag: Key) -> Listing {
    paged(database, Vec::new(), move |database, low| {
        let tag = tag.to_vec();
        async move {
            let rows = database.call("tagged", &[&low, &tag, &PAGE]).read().await?;
            Ok((next_id(&rows)?, rows))
        }
    })
}

/// Where the page after this one starts, if there may be one.
fn next_id(rows: &[Row]) -> Result<Option<Vec<u8>>, Error> {
    rows.get(PAGE as usize - 1).map(|last| last.column(0).map(successor)).transpose()
}

pub(super) async fn clear(database: &Arc<Database>, prefix: Key) -> Result<(), Error> {
    let (low, high) = id_range(&prefix);
    let (mut next, mut is_first) = (Some(low), true);
    while let Some(low) = next {
        let (high, prefix) = (high.clone(), prefix.to_vec());
        let page = database.detached(|database| async move {
            let grace = database.grace_millis();
            let call = database.call("clear", &[&low, &high, &prefix, &PAGE, &grace]);
            let rows = call.write(Flush::AsConfigured).await.map_err(Failure::into_write_error)?;
            Ok(only(&rows)?.column::<Option<&[u8]>>(0)?.map(successor))
        });
        next = page.await.map_err(|error| match error {
            error if error.changed_nothing() && !is_first => Error::store(error),
            error => error,
        })?;
        is_first = false;
    }
    Ok(())
}

/// Lists all that is due. The sweepers of several instances share a backlog: each takes pages that no
/// other has claimed, and only then whatever is left. So one that has died delays nothing.
pub(super) fn due(database: &Arc<Database>) -> Listing {
    let (claimant, cutoff) = (Version::fresh().0.cast_signed(), millis(Timestamp::NEVER));
    let start = Due { phase: Phase::Look, claimant, cutoff, deadline: 0, id: Vec::new() };
    paged(database, start, |database, due| async move { due.page(&database).await })
}

struct Due {
    phase: Phase,
    claimant: i64,
    /// The server's time at the first page, so that the listing ends.
    cutoff: i64,
    /// Where the next page starts.
    deadline: i64,
    id: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Phase {
    /// Less than a page is the usual case, and needs no claim.
    Look,
    Claim,
    Rest,
}

impl Due {
    async fn page(self, database: &Database) -> Result<(Option<Self>, Vec<Row>), Error> {
        let call = |name| {
            database
                .call(name, &[&self.deadline, &self.id, &self.cutoff, &self.claimant, &DUE_PAGE])
        };
        let rows = match self.phase {
            Phase::Look | Phase::Rest => call("due").read().await?,
            Phase::Claim => {
                call("claim").write(Flush::Later).await.map_err(Failure::into_read_error)?
            }
        };
        let next = match (self.phase, rows.get(DUE_PAGE as usize - 1)) {
            (Phase::Look | Phase::Rest, None) => None,
            (Phase::Look, Some(last)) => {
                let claim = Self { phase: Phase::Claim, cutoff: last.column(3)?, ..self };
                return Ok((Some(claim), Vec::new()));
            }
            (Phase::Claim, None) => {
                Some(Self { phase: Phase::Rest, deadline: 0, id: Vec::new(), ..self })
            }
            (Phase::Claim | Phase::Rest, Some(last)) => {
                Some(Self { deadline: last.column(2)?, id: successor(last.column(0)?), ..self })
            }
        };
        Ok((next, rows))
    }
}

/// `read` gives the cursor of the next page, if there may be one, and rows of the type `ttl_listed`.
fn paged<C, F>(
    database: &Arc<Database>,
    start: C,
    read: impl Fn(Arc<Database>, C) -> F + Send + Sync + 'static,
) -> Listing
where
    C: Send + 'static,
    F: Future<Output = Result<(Option<C>, Vec<Row>), Error>> + Send + 'static,
{
    let shared = Arc::new((Arc::clone(database), read));
    let pages = stream::try_unfold(Some(start), move |cursor| {
        let shared = Arc::clone(&shared);
        async move {
            let (Some(cursor), (database, read)) = (cursor, &*shared) else { return Ok(None) };
            let (next, rows) = database.detached(|database| read(database, cursor)).await?;
            Ok::<_, Error>(Some((stream::iter(Vec::from_iter(rows.iter().map(listed))), next)))
        }
    });
    Listing::new(pages.try_flatten())
}

fn listed(row: &Row) -> Result<Listed, Error> {
    let key = Key::new(row.column::<Option<&[u8]>>(1)?.unwrap_or(row.column(0)?));
    let has_deadline = row.column::<Option<i64>>(2)?.is_some();
    Ok(Listed { key, deadline: Some(if has_deadline { row.time(2)? } else { Timestamp::NEVER }) })
}
