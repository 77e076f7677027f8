use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{
    TtlLayer,
    events::Reporter,
    ledger::{Ledger, Pending},
    records::Record,
    sweeper::Sweeper,
};
use crate::protocol::{Capabilities, Error, Hello, Key, Lifespan, Op, Start, Store, Value, send};

/// What the clones of a service have in common.
///
/// Aligned so that its `Arc`'s count, which slow operations write, is not in a line that reads need.
#[repr(align(128))]
pub(super) struct Shared<S> {
    /// Only ever cloned, so it is never ready and holds no permit.
    store: Mutex<S>,
    pub(super) layer: TtlLayer,
    pub(super) ledger: Ledger,
    pub(super) sweeper: Sweeper,
    pub(super) reporter: Reporter,
    capabilities: OnceLock<Capabilities>,
}

impl<S: Store> Shared<S> {
    pub(super) fn new(store: S, layer: TtlLayer) -> Arc<Self> {
        Arc::new(Self {
            store: Mutex::new(store),
            reporter: Reporter::new(layer.events),
            layer,
            ledger: Ledger::new(),
            sweeper: Sweeper::default(),
            capabilities: OnceLock::new(),
        })
    }

    pub(super) fn store(&self) -> S {
        self.store.lock().clone()
    }

    /// What the store can do, if it has said so yet.
    #[inline(always)]
    pub(super) fn greeted(&self) -> Option<&Capabilities> {
        self.capabilities.get()
    }

    /// What the store can do. Nothing but [`greet`](Self::greet) runs before that is known.
    #[inline(always)]
    pub(super) fn capabilities(&self) -> &Capabilities {
        self.capabilities.get_or_init(Capabilities::default)
    }

    /// Asks the store what it can do. If that fails, the next request asks again.
    pub(super) async fn greet(&self, store: S) -> Result<&Capabilities, Error> {
        if let Some(known) = self.greeted() {
            return Ok(known);
        }
        let hello = Hello { layer: Some(Arc::new(self.layer.for_branch())) };
        let answer = Capabilities::from_answer(send(store, Op::Hello(hello)).await)?;
        self.reporter.attach(&answer);
        if self.layer.events.start == Start::OnStartup {
            Box::pin(self.start_events(&answer, self.layer.events)).await?;
        }
        Ok(self.capabilities.get_or_init(|| answer))
    }

    pub(super) fn close(&self) {
        self.sweeper.close();
        self.reporter.close();
    }

    /// Puts `lifespan` beside `value`, and gives what to record once that is stored.
    #[inline(always)]
    pub(super) fn seal(
        &self,
        hash: u64,
        key: &Key,
        value: &mut Value,
        lifespan: Lifespan,
    ) -> Pending {
        let record = self.record(value, lifespan);
        value.seal(lifespan, self.ledger.writer);
        Pending { hash, key: key.clone(), record }
    }

    #[inline(always)]
    pub(super) fn record(&self, payload: &Value, lifespan: Lifespan) -> Option<Record> {
        (!self.capabilities().due_index).then_some(Record { lifespan, stream: payload.stream_id() })
    }
}
