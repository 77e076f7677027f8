//! Set-up that the topics share.
//!
//! Tests run on paused Tokio time, so the background sweeper moves only when a test waits.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use futures_util::{Stream, stream};
use tower::{Layer, Service, ServiceExt, util::MapResponse};
use tower_ttl::{
    Error, Expiry, Kv, Request, Response, ResponseFuture, TtlLayer, TtlService,
    protocol::{Op, Store},
    store::{Fanout, Memory},
    testing::{Faulty, ManualClock},
};

pub(crate) type Checked = Result<(), Error>;

/// Where every clock starts, in epoch milliseconds.
pub(crate) const START_MS: u64 = 1_800_000_000_000;

pub(crate) fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The time `seconds` after the start.
pub(crate) fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + millis(START_MS) + secs(seconds)
}

/// A clock that moves with Tokio's paused time.
pub(crate) fn tokio_time() -> impl tower_ttl::Clock {
    let start = tokio::time::Instant::now();
    move || at(0) + start.elapsed()
}

pub(crate) fn idle(seconds: u64) -> Expiry {
    Expiry::Idle { idle: secs(seconds), max: None }
}

pub(crate) fn body(chunks: &[&'static str]) -> impl Stream<Item = Result<Bytes, Error>> + use<> {
    stream::iter(Vec::from_iter(chunks.iter().map(|&chunk| Ok(chunk.into()))))
}

/// Gives a `Faulty` over a `Memory` the hints back that it hides.
pub(crate) fn with_memorys_hints(store: impl Store) -> impl Store {
    store.map_response(|mut answer| {
        if let Response::Capabilities(capabilities) = &mut answer {
            (capabilities.hints.in_memory, capabilities.hints.due_index) = (true, true);
        }
        answer
    })
}

pub(crate) fn any(_: &Op) -> bool {
    true
}

pub(crate) fn gets(op: &Op) -> bool {
    matches!(op, Op::Get { .. })
}

pub(crate) fn sets(op: &Op) -> bool {
    matches!(op, Op::Set { .. })
}

pub(crate) fn deletes(op: &Op) -> bool {
    matches!(op, Op::Delete { .. })
}

pub(crate) fn about(key: &'static str) -> impl Fn(&Op) -> bool {
    move |op| op.key().is_some_and(|its| its == key)
}

pub(crate) fn said_to_be_shared(store: impl Store) -> impl Store {
    store.map_response(|mut answer| {
        if let Response::Capabilities(store) = &mut answer {
            store.shared = true;
        }
        answer
    })
}

/// Lets every task run until it has to wait.
pub(crate) async fn settle() {
    tokio::time::sleep(millis(1)).await;
}

/// The time that a live key has left: `None` if it is permanent.
pub(crate) async fn left(kv: &Kv, key: &str) -> Result<Option<Duration>, Error> {
    Ok(kv.ttl(key).await?.expect("the key is live").left())
}

type Answer<S> = ResponseFuture<<Introduced<S> as Service<Request>>::Future>;
type Introduced<S> = MapResponse<Faulty<S>, fn(Response) -> Response>;

/// One service with a default of a minute, on a store that can be made to fail.
pub(crate) struct Rig<S: Store = Memory> {
    pub(crate) kv: Kv,
    pub(crate) service: TtlService<Introduced<S>>,
    pub(crate) store: Faulty<S>,
    /// The store, with neither the layer nor the faults.
    pub(crate) raw: Kv,
    pub(crate) clock: ManualClock,
}

impl Rig {
    pub(crate) async fn new() -> Self {
        Self::over(Memory::new()).await
    }
}

impl<S: Store> Rig<S> {
    /// The store's bulk delete is hidden, so that a test can pick the calls about one key.
    pub(crate) async fn over(store: S) -> Self {
        Self::introducing(store, |mut answer| {
            if let Response::Capabilities(store) = &mut answer {
                store.hints.bulk_delete = false;
            }
            answer
        })
        .await
    }

    pub(crate) async fn in_bulk(store: S) -> Self {
        Self::introducing(store, |answer| answer).await
    }

    async fn introducing(store: S, introduce: fn(Response) -> Response) -> Self {
        let (clock, raw) = (ManualClock::new(at(0)), Kv::new(store.clone()));
        let store = Faulty::new(store);
        let layer = TtlLayer::new(secs(60)).clock(clock.clone());
        let service = layer.layer(store.clone().map_response(introduce));
        settle().await;
        Self { kv: Kv::new(service.clone()), service, store, raw, clock }
    }

    /// Makes a call, and gives its future without polling it.
    pub(crate) async fn start(&self, request: impl Into<Request>) -> Answer<S> {
        self.service.clone().ready().await.expect("the store is ready").call(request.into())
    }

    pub(crate) fn records(&self) -> usize {
        self.service.record_count()
    }

    /// Sweeps at `seconds`, and gives how many keys the records made it look at.
    pub(crate) async fn due_at(&self, seconds: u64) -> Result<usize, Error> {
        self.clock.set(at(seconds));
        let looks = self.store.count(gets);
        self.kv.sweep().await?;
        Ok(looks.hits())
    }
}

/// A target of [`Tiers`].
pub(crate) struct Tier {
    pub(crate) store: Faulty<Memory>,
    /// A service of its own on this target alone, without the faults.
    pub(crate) kv: Kv,
}

impl Tier {
    pub(crate) fn new(clock: &ManualClock) -> Self {
        let memory = Memory::new();
        let kv = Kv::new(TtlLayer::new(Expiry::Never).clock(clock.clone()).layer(memory.clone()));
        Self { store: Faulty::new(memory), kv }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.store.get_ref().is_empty()
    }
}

/// A fanout of two targets, under a layer with a default of a minute.
pub(crate) struct Tiers {
    pub(crate) kv: Kv,
    pub(crate) fanout: Fanout,
    pub(crate) front: Tier,
    pub(crate) back: Tier,
    pub(crate) clock: ManualClock,
}

impl Tiers {
    pub(crate) async fn new() -> Self {
        Self::build(None, |fanout| fanout).await
    }

    pub(crate) async fn build(
        front_layer: Option<TtlLayer>,
        finish: impl FnOnce(Fanout) -> Fanout,
    ) -> Self {
        let clock = ManualClock::new(at(0));
        let (front, back) = (Tier::new(&clock), Tier::new(&clock));
        let first = front.store.clone();
        let fanout = match front_layer {
            Some(layer) => Fanout::new().target("front", layer.clock(clock.clone()).layer(first)),
            None => Fanout::new().target("front", first),
        };
        let fanout = finish(fanout.target("back", back.store.clone()));
        let kv = Kv::new(TtlLayer::new(secs(60)).clock(clock.clone()).layer(fanout.clone()));
        settle().await;
        Self { kv, fanout, front, back, clock }
    }
}
