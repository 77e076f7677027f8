//! Reading the due index. Its start is littered with the marks of removed rows until the tables are
//! merged, so a listing starts at the first row that the one before it found.

use std::ops::Bound;

use parking_lot::Mutex;

use super::{
    engine::{Slice, Tree},
    rows,
};
use crate::protocol::{Error, Listed, Timestamp};

#[derive(Default)]
pub(super) struct DueIndex {
    /// No row comes before this, except those that `added` stands for. Locked during a first page.
    floor: Mutex<Option<Slice>>,
    /// The first row that was added since the last listing began.
    added: Mutex<Option<Slice>>,
}

impl DueIndex {
    /// Call it once `row` can be read, and before its write is acknowledged.
    pub(super) fn note_added(&self, row: Slice) {
        let mut added = self.added.lock();
        *added = added.take().into_iter().chain([row]).min();
    }

    /// Up to `limit` rows that are due, with the last one if there may be more.
    pub(super) fn page(
        &self,
        tree: &Tree,
        now: Timestamp,
        after: Option<Slice>,
        limit: usize,
    ) -> Result<(Vec<Listed>, Option<Slice>), Error> {
        let end = rows::due(now.as_millis() + 1, b"");
        let found = match after {
            Some(after) => scan(tree, Bound::Excluded(after), &end, limit)?,
            None => self.first_page(tree, &end, limit)?,
        };
        let due = found.iter().filter_map(|row| rows::split_due(row));
        let listed = due.map(|(deadline, key)| Listed { key, deadline: Some(deadline) });
        Ok((listed.collect(), found.get(limit - 1).cloned()))
    }

    fn first_page(&self, tree: &Tree, end: &Slice, limit: usize) -> Result<Vec<Slice>, Error> {
        let mut floor = self.floor.lock();
        let floor = floor.get_or_insert_with(|| rows::due(0, b""));
        if let Some(added) = self.added.lock().take().filter(|added| added < floor) {
            *floor = added;
        }
        if *floor >= *end {
            return tree.ensure_open().map(|()| Vec::new());
        }
        let found = scan(tree, Bound::Included(floor.clone()), end, limit)?;
        *floor = Slice::new(found.first().unwrap_or(end));
        Ok(found)
    }
}

/// Steps over a damaged block in ever longer strides, so that it does not hold up later deadlines.
fn scan(
    tree: &Tree,
    mut start: Bound<Slice>,
    end: &Slice,
    limit: usize,
) -> Result<Vec<Slice>, Error> {
    let (mut found, mut stride) = (Vec::new(), 1);
    loop {
        let scanned = tree.scan_range((start.clone(), Bound::Excluded(end.clone())), |due| {
            due.take(limit - found.len()).try_for_each(|row| row.map(|(row, _)| found.push(row)))
        });
        let Err(error @ Error::Damaged { .. }) = scanned else { return scanned.map(|()| found) };
        if stride == 1 {
            tracing::error!(%error, "the disk store passes over a part of its due index");
        }
        let (Bound::Included(from) | Bound::Excluded(from)) = &start else { return Err(error) };
        let reached =
            found.last().into_iter().chain([from]).max().and_then(|row| rows::split_due(row));
        let next = rows::due(reached.map_or(0, |(deadline, _)| deadline.as_millis()) + stride, b"");
        if next >= *end || stride > Timestamp::NEVER.as_millis() {
            return Ok(found);
        }
        (start, stride) = (Bound::Included(next), stride * 2);
    }
}
