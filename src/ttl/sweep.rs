//! Finds all that is due: in the records, in the store's own index, or in a list of its keys.

use std::{pin::pin, sync::Arc};

use futures_util::{TryStreamExt, future::select};
use tokio::time::sleep;

use super::{
    due_index::DueIndex,
    pass::{BATCH, Mode, Pass},
    records::Records,
    shared::Shared,
    sweeper::{MAX_BACKOFF, TICK},
};
use crate::{
    protocol::{Error, Extensions, Key, Listed, Listing, Op, Store, send},
    sync::catch_panic,
};

impl<S: Store> Shared<S> {
    /// Reclaims all that is due, and says how much that was.
    pub(super) async fn sweep_now(self: &Arc<Self>) -> Result<u64, Error> {
        self.sweep(Mode::Thorough).await
    }

    pub(super) async fn sweep(self: &Arc<Self>, mode: Mode) -> Result<u64, Error> {
        let mut pass = Pass::new(self, mode);
        let scan = catch_panic(pass.scan());
        let scanned = match mode {
            Mode::Thorough => scan.await,
            _ => select(pin!(scan), pin!(self.keep_reclaiming())).await.factor_first().0,
        };
        let reclaimed = if mode == Mode::Startup { Ok(()) } else { pass.reclaim().await };
        pass.finish(reclaimed.and(scanned))
    }

    /// Runs beside a scan, which lasts as long as the store takes to list its keys. It never ends.
    async fn keep_reclaiming(self: &Arc<Self>) -> Result<(), Error> {
        let mut pause = TICK;
        loop {
            sleep(pause).await;
            let mut pass = Pass::new(self, Mode::Background);
            let reclaimed = pass.reclaim().await;
            pause = pass.finish(reclaimed).map_or(MAX_BACKOFF, |_| TICK);
        }
    }
}

impl<S: Store> Pass<'_, S> {
    /// Gives records to the keys that were stored before the service started, once.
    async fn scan(&mut self) -> Result<(), Error> {
        let (shared, store) = (self.shared, self.shared.capabilities());
        let mut scanned = shared.sweeper.scanned.lock().await;
        if !*scanned
            && !store.due_index
            && let Some(stored) = shared.list(Key::default(), Extensions::default()).await?
        {
            let needs_check = |listed: &Listed| {
                let Some(deadline) = listed.deadline else { return true };
                shared.ledger.restore(&listed.key, deadline, store);
                false
            };
            self.check_listed(stored, needs_check).await?;
        }
        *scanned = true;
        Ok(())
    }

    /// Fresh work goes first, so that keys which keep failing cannot starve it.
    async fn reclaim(&mut self) -> Result<(), Error> {
        let Shared { sweeper, layer, .. } = &**self.shared;
        // A pass that is stuck on one key must not keep the background sweeper from the others.
        let _turn = self.mode.wait(sweeper.turn.lock()).await;
        let earlier = sweeper.backlog.take();
        if self.shared.capabilities().due_index {
            let due = send(self.shared.store(), Op::Due { now: layer.time.now() }).await?;
            self.check_listed(due.into_listing()?, |_| true).await?;
        } else {
            self.drain(|records| &mut records.deadlines, self.shared.capabilities().bulk_delete)
                .await?;
        }
        self.drain(|records| &mut records.checks, false).await?;
        self.check_all(earlier).await
    }

    async fn check_listed(
        &mut self,
        listing: Listing,
        needs_check: impl Fn(&Listed) -> bool,
    ) -> Result<(), Error> {
        let mut pages = listing.try_chunks(BATCH);
        while let Some(page) = pages.try_next().await.map_err(|failed| failed.1)? {
            let keys = page.into_iter().filter(&needs_check).map(|listed| listed.key);
            self.check_all(self.batch(keys)).await?;
            self.pause().await?;
        }
        Ok(())
    }

    /// Goes shard by shard, so that a shard's records stay in the processor's cache.
    async fn drain(
        &mut self,
        index: fn(&mut Records) -> &mut DueIndex,
        in_bulk: bool,
    ) -> Result<(), Error> {
        let Shared { ledger, layer, reporter, .. } = &**self.shared;
        let (mut now, mut shard) = (layer.time.now(), 0);
        loop {
            // An event needs its value, and a stream has more to its record than a deadline.
            let in_bulk = in_bulk && reporter.active().is_none();
            let (mut together, mut singly) = (Vec::new(), Vec::new());
            while together.len() + singly.len() < BATCH
                && let Some(mut records) = ledger.locks.nth_state(shard)
            {
                match index(&mut records).pop_due(now) {
                    Some(due) if in_bulk && !records.has_stream(&due.0) => together.push(due),
                    Some((key, _)) => singly.push(key),
                    None => shard += 1,
                }
            }
            if together.is_empty() && singly.is_empty() {
                return Ok(());
            }
            let singly = self.batch(singly);
            self.delete_all(together).await?;
            self.check_all(singly).await?;
            self.pause().await?;
            // If the clock has stepped back, what was due is not any more.
            now = now.min(layer.time.now());
        }
    }
}
