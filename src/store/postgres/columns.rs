//! Keys and numbers as they are stored.

use sha2::{Digest, Sha256};
use tokio_postgres::{Row, types::FromSql};

use crate::protocol::{Error, Key, Timestamp};

/// An index entry takes at most 2,704 bytes, and that of a tag holds the tag and an id.
const MAX_PLAIN_ID_LEN: usize = 512;
const HASH_LEN: usize = 32;

/// The primary key of a row: the key itself, or the start of a long key and its hash.
pub(super) fn row_id(key: &Key) -> Key {
    match long_key(key) {
        Some(key) => Key::joined(&key[..MAX_PLAIN_ID_LEN], &Sha256::digest(key)),
        None => key.clone(),
    }
}

/// The key, if its row's id does not hold all of it.
pub(super) fn long_key(key: &Key) -> Option<&[u8]> {
    (key.len() > MAX_PLAIN_ID_LEN).then_some(key.as_bytes())
}

/// The lowest and the highest id that a key with this prefix can have.
pub(super) fn id_range(prefix: &Key) -> (Vec<u8>, Vec<u8>) {
    let low = prefix[..prefix.len().min(MAX_PLAIN_ID_LEN)].to_vec();
    let mut high = low.clone();
    high.resize(MAX_PLAIN_ID_LEN + HASH_LEN, u8::MAX);
    (low, high)
}

/// The lowest id after `id`.
pub(super) fn successor(id: &[u8]) -> Vec<u8> {
    [id, &[0]].concat()
}

/// A count or a limit as a `bigint`.
pub(super) fn bigint(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(super) fn millis(time: Timestamp) -> i64 {
    bigint(time.as_millis())
}

/// Reads the columns of a row, with an error in place of the driver's panic.
pub(super) trait Columns {
    fn column<'a, T: FromSql<'a>>(&'a self, index: usize) -> Result<T, Error>;

    /// A `bigint` that is never negative. NULL is zero.
    fn count(&self, index: usize) -> Result<u64, Error> {
        Ok(self.column::<Option<i64>>(index)?.unwrap_or(0).max(0).cast_unsigned())
    }

    fn time(&self, index: usize) -> Result<Timestamp, Error> {
        Ok(Timestamp::from_millis(self.column::<i64>(index)?.max(0).cast_unsigned()))
    }
}

impl Columns for Row {
    fn column<'a, T: FromSql<'a>>(&'a self, index: usize) -> Result<T, Error> {
        self.try_get(index).map_err(|_| unexpected_reply())
    }
}

pub(super) fn only(rows: &[Row]) -> Result<&Row, Error> {
    if let [row] = rows { Ok(row) } else { Err(unexpected_reply()) }
}

pub(super) fn unexpected_reply() -> Error {
    Error::store("an answer of Postgres does not fit the request")
}
