//! What the readers of an open store share with its writer.

use std::sync::{Arc, atomic::AtomicUsize};

use super::{
    due::DueIndex,
    engine::{Engine, Tree},
    folder::Folder,
    hot::Hot,
    record::Record,
    rows,
};
use crate::protocol::{Error, Key, Stats};

pub(super) struct Database {
    pub(super) folder: Folder,
    pub(super) tree: Arc<Tree>,
    pub(super) hot: Hot,
    pub(super) due: DueIndex,
    /// How many backups are running. No stream's file is removed meanwhile.
    pub(super) backups: AtomicUsize,
}

impl Database {
    pub(super) fn open(folder: Folder, cache: u64) -> Result<(Self, Engine), Error> {
        // The caches take up more memory than they count.
        let engine = Engine::open(&folder.data(), cache / 2)?;
        let (tree, hot) = (Arc::clone(engine.tree()), Hot::new(cache / 6));
        Ok((Self { folder, tree, hot, due: DueIndex::default(), backups: 0.into() }, engine))
    }

    /// It blocks. Counting the entries, or the bytes of the streams' files, would take a scan.
    pub(super) fn stats(&self) -> Result<Stats, Error> {
        let free_bytes = fs4::available_space(&self.folder.dir).ok();
        Ok(Stats { bytes: Some(self.tree.size()?), free_bytes, ..Stats::default() })
    }

    /// It blocks.
    pub(super) fn record(&self, key: &Key) -> Result<Option<Record>, Error> {
        self.tree.get(&rows::entry(key))?.map(|stored| Record::decode(&stored)).transpose()
    }
}
