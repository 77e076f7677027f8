use std::sync::OnceLock;

use tokio::sync::Mutex;

use super::{
    dispatch::PerThread,
    load::{Breaker, Flights, Records, Refreshes},
};
use crate::protocol::{Capabilities, Store};

/// What the clones of a [`Kv`](super::Kv) have in common.
pub(super) struct Stack<D: ?Sized> {
    pub(super) capabilities: OnceLock<Capabilities>,
    pub(super) flights: Flights,
    pub(super) breaker: Breaker,
    pub(super) records: Records,
    pub(super) refreshes: Refreshes,
    /// Updates that have lost a race take turns on one of these.
    pub(super) update_turns: [Mutex<()>; 32],
    pub(super) service: D,
}

impl<S: Store> Stack<PerThread<S>> {
    pub(super) fn new(service: S) -> Self {
        let service = PerThread::new(service);
        Self {
            capabilities: OnceLock::new(),
            flights: Flights::default(),
            breaker: Breaker::default(),
            records: Records::default(),
            refreshes: Refreshes::default(),
            update_turns: Default::default(),
            service,
        }
    }
}
