//! Removing the stream files that nothing uses. When in doubt, a file stays for the next run.

use std::fs;

use redb::{ReadableTable, ReadableTableMetadata};

use crate::store::disk::{database::Database, schema::STREAMS};

/// How many files from earlier runs are looked at between two commits.
const SLICE: usize = 256;

/// The files from earlier runs that are still to be looked at.
pub(in crate::store::disk) struct Leftovers<'a> {
    database: &'a Database,
    ids: Box<dyn Iterator<Item = u128>>,
    /// Whether the `streams` table can be believed. Found out at the first file that it lacks.
    table_is_sound: Option<bool>,
}

impl<'a> Leftovers<'a> {
    pub(in crate::store::disk) fn new(database: &'a Database) -> Self {
        let ids = Box::new(database.folder.earlier_streams().fuse());
        Self { database, ids, table_is_sound: None }
    }

    /// Says whether there were files left to look at.
    pub(in crate::store::disk) fn remove_some(&mut self) -> bool {
        let ids: Vec<u128> = self.ids.by_ref().take(SLICE).collect();
        let unused = unused(self.database, &ids);
        if !unused.is_empty()
            && *self.table_is_sound.get_or_insert_with(|| table_is_sound(self.database))
        {
            remove(self.database, unused);
        }
        !ids.is_empty()
    }
}

pub(in crate::store::disk) fn remove_unused(database: &Database, ids: &[u128]) {
    remove(database, unused(database, ids));
}

fn remove(database: &Database, ids: Vec<u128>) {
    for id in ids {
        let _ = fs::remove_file(database.folder.stream(id));
    }
}

fn unused(database: &Database, ids: &[u128]) -> Vec<u128> {
    if ids.is_empty() {
        return Vec::new();
    }
    let unused = database.read(|transaction| {
        let streams = transaction.open_table(STREAMS)?;
        let unused = ids.iter().map(|&id| Ok(streams.get(id)?.is_none().then_some(id)));
        unused.filter_map(Result::transpose).collect()
    });
    unused.unwrap_or_default()
}

/// Damage can make a file in use look like debris. It shows as a row that is out of order, has no
/// file, or is counted but not there.
fn table_is_sound(database: &Database) -> bool {
    let sound = database.read(|transaction| {
        let (streams, mut previous, mut rows) = (transaction.open_table(STREAMS)?, None, 0);
        for row in streams.iter()? {
            rows += 1;
            let id = row?.0.value();
            if previous.replace(id) >= Some(id) || !database.folder.stream(id).exists() {
                return Ok(false);
            }
        }
        Ok(rows == streams.len()?)
    });
    sound.unwrap_or(false)
}
