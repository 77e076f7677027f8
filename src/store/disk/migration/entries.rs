//! Copying the entries. The due index and the uses of files follow from them.

use redb::{ReadTransaction, ReadableTable, ReadableTableMetadata};

use super::{
    old::{ENTRIES, KEYS, decode_entry, failure},
    progress::Progress,
};
use crate::{
    protocol::{Error, Key},
    store::disk::{builder::Builder, transaction::Previous},
};

pub(super) fn copy(old: &ReadTransaction, builder: &mut Builder<'_>) -> Result<(), Error> {
    let entries = old.open_table(ENTRIES).map_err(failure)?;
    let total = entries.len().map_err(failure)?;
    if total < old.open_table(KEYS).map_err(failure)?.len().map_err(failure)? {
        return Err(Error::damaged("data.redb has lost an entry"));
    }
    let mut progress = Progress::new("entries", total);
    for row in entries.iter().map_err(failure)? {
        let (key, stored) = row.map_err(failure)?;
        let (key, stored) = (Key::new(key.value()), stored.value());
        let record = decode_entry(&key, stored)?;
        builder.add(2 * key.len() + stored.len(), |transaction| {
            transaction.replace(&key, &Previous::Missing, Some(&record))
        })?;
        progress.advance();
    }
    Ok(())
}
