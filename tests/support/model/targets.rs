//! The stores that hold the data, where a history can slow them, fail them and look into them.

use std::sync::Arc;

use tokio::task::yield_now;
use tower::{BoxError, ServiceExt, service_fn, util::BoxCloneService};
use tower_ttl::{
    Error, Key, Request, Response,
    protocol::{Hello, Kind, Op, Store},
    testing::{Fault, Faulty, ManualClock},
};

use super::{
    call::{Name, time_at},
    generate::Outage,
};

type Target = Faulty<BoxCloneService<Request, Response, Error>>;

/// So many turns of the scheduler without a store call mean that no work is left.
const QUIET_TURNS: usize = 16;

/// What a store factory builds on.
pub(crate) struct Targets {
    clock: ManualClock,
    all: Vec<Target>,
    /// How often a call yields, before and after it takes effect. With none, it answers at once.
    yields: u64,
    /// Each call in flight holds a clone.
    in_flight: Arc<()>,
    /// Whether the target is a server that expires entries and keeps their events itself.
    is_server: bool,
}

impl Targets {
    pub(super) fn new(seed: u64) -> Self {
        let clock = ManualClock::new(time_at(1_800_000_000_000));
        Self {
            clock,
            all: Vec::new(),
            yields: seed % 3,
            in_flight: Arc::default(),
            is_server: false,
        }
    }

    /// The clock, for the layers inside a fanout.
    pub(crate) fn clock(&self) -> ManualClock {
        self.clock.clone()
    }

    /// Registers a store that knows nothing of time, and gives what to use in its place.
    pub(crate) fn add<S: Store>(&mut self, store: S) -> impl Store + use<S> {
        let (yields, in_flight) = (self.yields, Arc::downgrade(&self.in_flight));
        let pause = move || async move {
            for _ in 0..yields {
                yield_now().await;
            }
        };
        let slow = service_fn(move |request| {
            let (store, in_flight) = (store.clone(), in_flight.upgrade());
            async move {
                pause().await;
                let answer = store.oneshot(request).await;
                let answer = answer.map_err(|error| Error::from(Into::<BoxError>::into(error)));
                pause().await;
                drop(in_flight);
                answer
            }
        });
        let target = Faulty::new(BoxCloneService::new(slow));
        self.all.push(target.clone());
        target
    }

    /// Registers a store whose server expires entries itself, by [`Self::clock`].
    #[allow(dead_code, reason = "only the programs that start servers use it")]
    pub(crate) fn add_server<S: Store>(&mut self, store: S) -> impl Store + use<S> {
        self.is_server = true;
        let in_flight = Arc::downgrade(&self.in_flight);
        // A server runs a command whose caller has gone, so the history must wait for that too.
        self.add(service_fn(move |request| {
            let (store, in_flight) = (store.clone(), in_flight.upgrade());
            let call = tokio::spawn(async move {
                let answer = store.oneshot(request).await;
                drop(in_flight);
                answer.map_err(|error| Error::from(Into::<BoxError>::into(error)))
            });
            async { call.await.expect("the store does not panic") }
        }))
    }

    pub(super) fn is_server(&self) -> bool {
        self.is_server
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn begin(&self, outage: Outage) -> Fault {
        let mut calls = 0_usize;
        let chooses = move |_: &Op| {
            calls += 1;
            calls > outage.skip && calls - outage.skip <= outage.count
        };
        let target = &self.all[outage.target];
        if outage.lose_reply { target.lose_reply(chooses) } else { target.fail(chooses) }
    }

    /// Waits for the work that a dropped call or a new service has left running.
    pub(super) async fn wait_until_idle(&self) {
        let mut quiet = 0;
        while quiet < QUIET_TURNS {
            yield_now().await;
            quiet = if Arc::strong_count(&self.in_flight) == 1 { quiet + 1 } else { 0 };
        }
    }

    pub(super) async fn any_holds(&self, key: Name) -> bool {
        self.any(|| Request::get(key).op, |answer| matches!(answer, Response::Value(_))).await
    }

    pub(super) async fn any_is_durable(&self) -> bool {
        let durable =
            |answer| matches!(answer, Response::Capabilities(store) if store.hints.durable);
        self.any(|| Op::Hello(Hello::default()), durable).await
    }

    pub(super) async fn any_is_indexed(&self) -> bool {
        let indexed = |answer| matches!(answer, Response::Capabilities(store) if matches!(store.kind, Kind::Indexed { .. }));
        self.any(|| Op::Hello(Hello::default()), indexed).await
    }

    pub(super) async fn all_list_keys(&self) -> bool {
        let unsupported = |answer| matches!(answer, Response::Unsupported);
        !self.any(|| Op::Keys { prefix: Key::default() }, unsupported).await
    }

    async fn any(&self, op: impl Fn() -> Op, test: impl Fn(Response) -> bool) -> bool {
        for target in &self.all {
            let answer = target.get_ref().clone().oneshot(op().into()).await;
            if test(answer.expect("a target answers when no fault is set")) {
                return true;
            }
        }
        false
    }
}
