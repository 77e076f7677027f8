//! Reading entries, with the server's time.

use std::sync::Arc;

use bytes::Bytes;
use tokio_postgres::Row;

use super::{
    batch::Job,
    columns::{Columns, row_id, unexpected_reply},
    database::Database,
    streams::Stream,
};
use crate::protocol::{Attributes, Entry, Error, Found, Key, Snapshot, Timestamp, Value};

/// A longer value takes a call of its own, so that it holds up no other, and gets the time it needs.
const MAX_SHARED_LEN: i64 = 256 << 10;
const NO_VALUE: i64 = -1;

pub(super) struct Read {
    ids: Vec<Key>,
    /// Longer values are left out.
    max_len: i64,
    expected_bytes: u64,
}

#[derive(Default)]
pub(super) struct Rows {
    pub(super) found: Vec<Found>,
    /// The bytes that a `Set` gave to the last entry, if they are an envelope in another form than ours.
    pub(super) envelope: Option<Bytes>,
    now: Option<Timestamp>,
    /// The size of the values that were left out.
    pub(super) withheld: u64,
}

impl From<Rows> for Snapshot {
    fn from(rows: Rows) -> Self {
        Self { found: rows.found, now: rows.now }
    }
}

impl Read {
    /// A read that leaves large values out.
    pub(super) fn shared(keys: &[Key], payloads: bool) -> Self {
        let max_len = if payloads { MAX_SHARED_LEN } else { NO_VALUE };
        Self { ids: keys.iter().map(row_id).collect(), max_len, expected_bytes: 0 }
    }

    pub(super) fn whole(keys: &[Key], expected_bytes: u64) -> Self {
        Self { max_len: i64::MAX, expected_bytes, ..Self::shared(keys, true) }
    }
}

impl Job for Read {
    type Answer = Rows;

    const EXCLUSIVE: bool = false;

    fn ids(&self) -> impl Iterator<Item = &Key> {
        self.ids.iter()
    }

    fn bytes(&self) -> u64 {
        self.expected_bytes
    }

    async fn run(database: &Arc<Database>, reads: &[Self]) -> Result<Vec<Rows>, Error> {
        let (mut ids, mut limits) = (Vec::new(), Vec::new());
        for read in reads {
            ids.extend(read.ids.iter().map(Key::as_bytes));
            limits.resize(ids.len(), read.max_len);
        }
        if ids.is_empty() {
            // The time comes with a row.
            (ids, limits) = (vec![&[][..]], vec![NO_VALUE]);
        }
        let bytes = reads.iter().map(Self::bytes).sum();
        let rows = database.call("read", &[&ids, &limits]).moving(bytes).read().await?;
        let last = rows.last().filter(|_| rows.len() == ids.len()).ok_or_else(unexpected_reply)?;
        let (now, mut rows) = (last.time(0)?, rows.iter());
        let answers = reads.iter().map(|read| {
            let mut answer = Rows { now: Some(now), ..Rows::default() };
            rows.by_ref().take(read.ids.len()).try_for_each(|row| answer.add(row, database))?;
            Ok(answer)
        });
        answers.collect()
    }
}

impl Rows {
    fn add(&mut self, row: &Row, database: &Arc<Database>) -> Result<(), Error> {
        let bytes =
            |index| Ok::<_, Error>(row.column::<Option<&[u8]>>(index)?.map(Bytes::copy_from_slice));
        let Some(attributes) = row.column::<Option<&[u8]>>(1)? else {
            self.found.push(Found::Missing);
            return Ok(());
        };
        let (size, stream) = (row.count(2)?, row.column::<Option<&[u8]>>(3)?);
        let payload = match stream.and_then(|id| id.try_into().ok()) {
            Some(id) => Some(Stream::stored(database, id, size)),
            None => bytes(4)?.map(Value::from),
        };
        self.withheld += if payload.is_none() { size } else { 0 };
        self.envelope = bytes(5)?;
        self.found.push(match Attributes::from_bytes(attributes) {
            Some(attributes) => Found::Entry(Entry { attributes, payload }),
            None => Found::Damaged(Error::damaged("the attributes of a row cannot be read")),
        });
        Ok(())
    }
}
