//! A store that takes its time, and what must hold for any stack around it.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use fastrand::Rng;
use serde_json::json;
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};
use tower::{ServiceExt, limit::GlobalConcurrencyLimitLayer, service_fn, util::BoxCloneService};
use tower_ttl::{
    Error, Kv, Request, Response, TtlLayer,
    protocol::{Guard, Op, Store},
    store::Memory,
    testing::{Faulty, ManualClock},
};

use super::crowd::{Crowd, Failure};

const TTL: Duration = Duration::from_secs(60);
/// Time is paused, so this passes at once when nothing else can go on.
const DEADLOCK: Duration = Duration::from_secs(600);

type Slow = BoxCloneService<Request, Response, Error>;

pub(super) struct Rig {
    memory: Memory,
    store: Faulty<Slow>,
    /// Chooses the store's delays. Without it, the store answers at once.
    delays: Arc<Mutex<Option<Rng>>>,
    clock: ManualClock,
    permits: Arc<Semaphore>,
    failure: Option<Failure>,
}

impl Rig {
    pub(super) fn new(failure: Option<Failure>) -> Self {
        let (memory, delays) = (Memory::new(), Arc::new(Mutex::new(Some(Rng::with_seed(1)))));
        Self {
            store: Faulty::new(slow(memory.clone(), Arc::clone(&delays))),
            memory,
            delays,
            clock: ManualClock::new(SystemTime::now()),
            permits: Arc::new(Semaphore::new(1)),
            failure,
        }
    }

    pub(super) fn store(&self) -> Faulty<Slow> {
        self.store.clone()
    }

    pub(super) fn ttl(&self) -> TtlLayer {
        TtlLayer::new(TTL).clock(self.clock.clone())
    }

    /// A `ConcurrencyLimit` of one, whose permit can be counted.
    pub(super) fn limit(&self) -> GlobalConcurrencyLimitLayer {
        GlobalConcurrencyLimitLayer::with_semaphore(Arc::clone(&self.permits))
    }

    pub(super) async fn check(&self, stack: impl Store) {
        let kv = Kv::new(stack.clone());
        let checks = async {
            self.under_load(&kv).await;
            *self.delays.lock().unwrap() = None;
            self.sweeper_reclaims_everything(&kv).await;
            errors_can_be_matched(&kv).await;
            assert_eq!(self.permits.available_permits(), 1, "a permit is still held");
            assert!(!Kv::new(stack).has("absent").await.expect("another handle gets its turn"));
        };
        timeout(DEADLOCK, checks).await.expect("no deadlock");
    }

    async fn under_load(&self, kv: &Kv) {
        let (flaky, mut rng) = (self.failure == Some(Failure::Unrepeatable), Rng::with_seed(2));
        let _faults = self.store.fail(move |_| flaky && rng.u8(..8) == 0);
        let crowd = Crowd::new(kv.clone(), self.clock.clone(), self.failure);
        crowd.counts_without_losing_an_update().await;
        crowd.takes_no_value_twice().await;
        assert_eq!(crowd.met_its_failure(), self.failure.is_some());
    }

    async fn sweeper_reclaims_everything(&self, kv: &Kv) {
        sleep(Duration::from_secs(1)).await;
        kv.set("unread", "value").await.unwrap();
        self.clock.advance(TTL);
        sleep(Duration::from_secs(5)).await;
        assert_eq!(self.memory.len(), 0);
        assert_eq!(self.permits.available_permits(), 1, "the sweeper holds a permit");
    }
}

/// It ends on a call that succeeds at once, after which `Kv` keeps its clone of the stack.
async fn errors_can_be_matched(kv: &Kv) {
    for missing in [kv.require("absent").await.map(drop), kv.rename("absent", "other").await] {
        assert!(
            matches!(&missing, Err(Error::KeyNotFound { key }) if key == "absent"),
            "{missing:?}"
        );
    }
    let invalid = kv.set("key", "value").vars(json!({ "ttl": "60" })).await;
    assert!(matches!(&invalid, Err(Error::InvalidTtl { actual }) if actual == "60"), "{invalid:?}");
    kv.set("key", "value").await.unwrap();
    assert_eq!(kv.require("key").await.unwrap(), "value");
}

/// Waits before and after each call. It ignores guards, so only the layer's locks keep order.
fn slow(memory: Memory, delays: Arc<Mutex<Option<Rng>>>) -> Slow {
    let pause = move || {
        let millis = delays.lock().unwrap().as_mut().map_or(0, |rng| match rng.u64(..60) {
            0 => 40,
            n => n % 3,
        });
        async move {
            if millis > 0 {
                sleep(Duration::from_millis(millis)).await;
            }
        }
    };
    BoxCloneService::new(service_fn(move |mut request: Request| {
        if let Op::Set { guard, .. } | Op::Delete { guard, .. } = &mut request.op {
            *guard = Guard::Always;
        }
        let (memory, before, after) = (memory.clone(), pause(), pause());
        async move {
            before.await;
            let answer = memory.oneshot(request).await;
            after.await;
            answer
        }
    }))
}
