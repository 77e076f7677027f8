//! Makes the records and the events follow what a store has dropped to make room.

use std::sync::Arc;

use super::{shared::Shared, steps::Steps};
use crate::{
    protocol::{Key, Opened, Outcomes, Report, Response, Store, Value},
    sync::{Detached, Progress, detach},
};

/// Answers a write, once the records of the entries that it evicted are gone.
pub(super) fn answer_write<S: Store>(
    shared: &Arc<Shared<S>>,
    mut outcomes: Outcomes,
) -> Detached<Response> {
    if !outcomes.has_evicted() {
        return Detached::done(Ok(Response::Written(outcomes)));
    }
    let shared = Arc::clone(shared);
    detach(Progress::committed(), async move {
        let mut steps = Steps::for_upkeep(&shared);
        steps.evicted = outcomes.take_evicted();
        steps.forget_evicted().await;
        Ok(Response::Written(outcomes))
    })
}

impl<S: Store> Steps<'_, S> {
    /// An evicted key may have been written again since, so the store is asked about each.
    pub(super) async fn forget_evicted(&mut self) {
        let ledger = &self.shared.ledger;
        while let Some(evicted) = self.evicted.pop() {
            if let Some(stored) = evicted.value.filter(|_| self.shared.reporter.active().is_some())
            {
                self.report_if_expired(&evicted.key, stored);
            }
            let lock = ledger.locks.try_lock(ledger.locks.hash(&evicted.key));
            if lock.is_none() || self.check(&evicted.key).await.is_err() {
                ledger.check_soon(&evicted.key);
            }
        }
    }

    /// An entry that is evicted after its deadline has expired all the same.
    fn report_if_expired(&self, key: &Key, stored: Value) {
        let Shared { ledger, reporter, layer, .. } = self.shared;
        let (Opened { payload, lifespan, .. }, at) = (stored.open(), layer.time.now());
        if let Some(lifespan) = lifespan.filter(|lifespan| lifespan.is_over(at))
            && !ledger.is_marked(key, lifespan.deadline())
            && let Some(lapse) = reporter.lapse(key, payload, lifespan)
        {
            reporter.report(Report { lapse, at });
        }
    }
}
