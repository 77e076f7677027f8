//! Reads and listings. None holds a snapshot open while its caller is away.

use std::{ops::Bound, sync::Arc};

use futures_util::{TryStreamExt, stream};
use redb::{ReadTransaction, ReadableTable};

use super::{
    Disk,
    database::blocking,
    failure::Failure,
    lookup::{self, PAGE, Page},
    record::{Record, split_due_key},
    schema::{DUE, ENTRIES, KEYS},
    streams::StreamFile,
};
use crate::protocol::{Error, Key, Listed, Listing, Timestamp, Value};

impl Disk {
    /// It blocks.
    pub(super) fn read_value(&self, key: &Key) -> Result<Option<Value>, Error> {
        let mut missing = None;
        loop {
            let found = self.0.database.read(|transaction| {
                let entries = transaction.open_table(ENTRIES)?;
                let Some(stored) = entries.get(key.as_bytes())? else {
                    lookup::confirm_missing(&transaction.open_table(KEYS)?, key)??;
                    return Ok(None);
                };
                let record = Record::decode(key, stored.value())?;
                Ok(Some((record.to_value(), record.lifespan)))
            })?;
            let (stream, lifespan) = match found {
                None => return Ok(None),
                Some((Ok(value), _)) => return Ok(Some(value)),
                Some((Err(stream), lifespan)) => (stream, lifespan),
            };
            // An open file outlives its name. If the name is gone, the entry was just replaced.
            let file = StreamFile::open(&self.0, stream)?;
            if file.exists() || missing.replace(stream.id) == Some(stream.id) {
                return Ok(Some(Value::stream(Arc::new(file), Some(lifespan))));
            }
        }
    }

    pub(super) fn keys(&self, prefix: Key) -> Listing {
        self.paged(move |transaction, after| {
            let (entries, keys) = (transaction.open_table(ENTRIES)?, transaction.open_table(KEYS)?);
            lookup::list(&entries, &keys, &prefix, after)
        })
    }

    pub(super) fn due(&self, now: Timestamp) -> Listing {
        self.paged(move |transaction, after| {
            let from = after.map_or(Bound::Unbounded, Bound::Excluded);
            let end = (now.as_millis() + 1).to_be_bytes();
            let mut page = Vec::new();
            for row in transaction.open_table(DUE)?.range((from, Bound::Excluded(&end[..])))? {
                let (due, _) = row?;
                // A damaged row must neither hold up the others nor lead back to earlier ones.
                let sound = split_due_key(due.value()).filter(|_| Some(due.value()) > after);
                let Some((deadline, key)) = sound else { continue };
                page.push(Listed { key, deadline: Some(deadline) });
                if page.len() == PAGE {
                    return Ok((page, Some(due.value().to_vec())));
                }
            }
            Ok((page, None))
        })
    }

    fn paged<F>(&self, read: F) -> Listing
    where
        F: Fn(&ReadTransaction, Option<&[u8]>) -> Result<Page, Failure> + Clone + Send + 'static,
    {
        let database = Arc::clone(&self.0.database);
        let pages = stream::try_unfold(Some(None), move |cursor: Option<Option<Vec<u8>>>| {
            let (database, read) = (Arc::clone(&database), read.clone());
            async move {
                let Some(after) = cursor else { return Ok::<_, Error>(None) };
                let page = move || database.read(|transaction| read(transaction, after.as_deref()));
                let (page, next) = blocking(page).await?;
                Ok(Some((stream::iter(page.into_iter().map(Ok)), next.map(Some))))
            }
        });
        Listing::new(pages.try_flatten())
    }
}
