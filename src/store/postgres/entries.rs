//! Reading and committing entries, in batches.

use std::{slice, sync::Arc};

use bytes::Bytes;

use super::{
    batch::{Batcher, Job},
    columns::unexpected_reply,
    commit::Write,
    database::Database,
    read::{Read, Rows},
};
use crate::{
    protocol::{Commit, Error, Key},
    sync::Backlog,
};

pub(super) struct Entries {
    database: Arc<Database>,
    reads: Arc<Batcher<Read>>,
    writes: Arc<Batcher<Write>>,
    /// The commits that are queued or under way.
    pub(super) backlog: Arc<Backlog>,
}

impl Entries {
    pub(super) fn new(database: &Arc<Database>) -> Self {
        let (reads, writes) = (Batcher::new(database), Batcher::new(database));
        Self { database: Arc::clone(database), reads, writes, backlog: Arc::default() }
    }

    pub(super) async fn read(&self, keys: &[Key], payloads: bool) -> Result<Rows, Error> {
        let rows = self.reads.submit(Read::shared(keys, payloads)).await?;
        if !payloads || rows.withheld == 0 {
            return Ok(rows);
        }
        let whole = Read::whole(keys, rows.withheld);
        let alone = |database| async move { Read::run(&database, slice::from_ref(&whole)).await };
        self.database.detached(alone).await?.pop().ok_or_else(unexpected_reply)
    }

    /// Gives `false` if the commit was refused. `envelope` is stored beside each put's payload.
    pub(super) async fn commit(
        &self,
        commit: Commit,
        envelope: Option<Bytes>,
    ) -> Result<bool, Error> {
        if self.backlog.has_stalled() {
            return Err(Error::Overloaded);
        }
        self.writes.submit(Write::new(commit, envelope, &self.backlog)?).await?
    }
}
