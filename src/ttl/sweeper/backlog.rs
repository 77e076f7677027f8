use std::mem;

use ahash::HashSet;
use parking_lot::Mutex;

use crate::protocol::Key;

/// Keys that were busy, or that the store failed on. One pass leaves them for the next.
#[derive(Default)]
pub(super) struct Backlog(Mutex<HashSet<Key>>);

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.0.lock().len()
    }

    /// Takes them all. A new set has a new order, so the next pass starts with other keys.
    pub(super) fn take(&self) -> Batch<'_> {
        self.batch(mem::take(&mut *self.0.lock()))
    }

    pub(super) fn batch(&self, keys: impl IntoIterator<Item = Key>) -> Batch<'_> {
        Batch { keys: keys.into_iter().map(Some).collect(), backlog: self }
    }
}

/// Keys that have left the records. Those that are not done go into the backlog, even if the pass is
/// cut off.
pub(super) struct Batch<'a> {
    /// `None` for each that is done.
    pub(super) keys: Vec<Option<Key>>,
    backlog: &'a Backlog,
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        self.backlog.0.lock().extend(self.keys.drain(..).flatten());
    }
}
