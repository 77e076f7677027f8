//! Counting the entries and events that use each file.

use redb::{ReadableTable, Table, WriteTransaction};

use crate::store::disk::{failure::Failure, record::StreamRef, schema::STREAMS};

pub(in crate::store::disk) struct Uses<'t> {
    counts: Table<'t, u128, u64>,
    /// The files whose count fell to zero.
    pub(in crate::store::disk) released: Vec<u128>,
}

impl<'t> Uses<'t> {
    pub(in crate::store::disk) fn open(transaction: &'t WriteTransaction) -> Result<Self, Failure> {
        Ok(Self { counts: transaction.open_table(STREAMS)?, released: Vec::new() })
    }

    pub(in crate::store::disk) fn add(&mut self, stream: Option<StreamRef>) -> Result<(), Failure> {
        self.count(stream, 1)
    }

    pub(in crate::store::disk) fn remove(
        &mut self,
        stream: Option<StreamRef>,
    ) -> Result<(), Failure> {
        self.count(stream, -1)
    }

    fn count(&mut self, stream: Option<StreamRef>, change: i64) -> Result<(), Failure> {
        let Some(StreamRef { id, .. }) = stream else { return Ok(()) };
        let before = self.counts.get(id)?.map_or(0, |uses| uses.value());
        match before.saturating_add_signed(change) {
            0 => {
                self.counts.remove(id)?;
                self.released.push(id);
            }
            uses => drop(self.counts.insert(id, uses)?),
        }
        Ok(())
    }
}
