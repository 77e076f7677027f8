//! The caches that are compared. All are unbounded and start with no capacity. Those that let us
//! choose hash with ahash.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ahash::RandomState;
use bytes::Bytes;
use dashmap::DashMap;
use tower::{Layer, Service, ServiceExt};
use tower_ttl::{Kv, Request, Response, TtlLayer, TtlService, protocol::Store, store::Memory};

/// A cache with a TTL for each entry. Each thread has a clone.
///
/// Keys are borrowed, so a cache that needs an owned one pays for making it.
pub trait Contender: Clone + Send + 'static {
    const NAME: &'static str;

    fn empty() -> Self;

    async fn get(&mut self, key: &str) -> Option<Bytes>;

    async fn set(&mut self, key: &str, value: Bytes, ttl: Duration);

    /// Does the work that earlier calls have put off.
    async fn settle(&mut self) {}
}

pub type Layered = TtlService<Memory>;

async fn ready_and_call(service: &mut Layered, request: Request) -> Response {
    service.ready().await.expect("readiness failed").call(request).await.expect("a call failed")
}

impl Contender for Layered {
    const NAME: &'static str = "Service";

    fn empty() -> Self {
        TtlLayer::new(Duration::from_secs(60)).layer(Memory::new())
    }

    async fn get(&mut self, key: &str) -> Option<Bytes> {
        let found = ready_and_call(self, Request::get(key)).await.into_value();
        Some(found.expect("not a read's answer")?.into_bytes().expect("not a plain value"))
    }

    async fn set(&mut self, key: &str, value: Bytes, ttl: Duration) {
        let written = ready_and_call(self, Request::set(key, value).ttl(ttl)).await.into_outcomes();
        assert!(written.expect("not a write's answer").committed().expect("a write failed"));
    }
}

impl Contender for Kv {
    const NAME: &'static str = "Kv";

    fn empty() -> Self {
        Kv::new(Layered::empty())
    }

    async fn get(&mut self, key: &str) -> Option<Bytes> {
        Kv::get(self, key).await.expect("a read failed")
    }

    async fn set(&mut self, key: &str, value: Bytes, ttl: Duration) {
        Kv::set(self, key, value).ttl(ttl).await.expect("a write failed");
    }
}

/// A `Memory` that hides its due index and its speed, as a plain store of a user's would lack them.
pub fn plain_store() -> impl Store {
    Memory::new().map_response(|mut answer| {
        if let Response::Capabilities(capabilities) = &mut answer {
            capabilities.hints = Default::default();
        }
        answer
    })
}

/// `Kv` on a [`plain_store`], for which the layer keeps the records.
#[derive(Clone)]
pub struct Plain(Kv);

impl Contender for Plain {
    const NAME: &'static str = "plain";

    fn empty() -> Self {
        Self(Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(plain_store())))
    }

    async fn get(&mut self, key: &str) -> Option<Bytes> {
        Contender::get(&mut self.0, key).await
    }

    async fn set(&mut self, key: &str, value: Bytes, ttl: Duration) {
        Contender::set(&mut self.0, key, value, ttl).await;
    }
}

pub type Amalgam = amalgam::Cache<Bytes>;

impl Contender for Amalgam {
    const NAME: &'static str = "amalgam";

    fn empty() -> Self {
        Self::new()
    }

    async fn get(&mut self, key: &str) -> Option<Bytes> {
        self.try_get(key).await.expect("a read failed")
    }

    async fn set(&mut self, key: &str, value: Bytes, ttl: Duration) {
        let set = Amalgam::set(self, key, value).options(|options| options.with_duration(ttl));
        set.await.expect("a write failed");
    }
}

/// As in moka's own example of per-entry expiry, the TTL is stored beside the value.
pub type Moka = moka::future::Cache<Box<str>, (Duration, Bytes), RandomState>;

struct TtlOfEachWrite;

impl<K> moka::Expiry<K, (Duration, Bytes)> for TtlOfEachWrite {
    fn expire_after_create(
        &self,
        _: &K,
        value: &(Duration, Bytes),
        _: Instant,
    ) -> Option<Duration> {
        Some(value.0)
    }

    fn expire_after_update(
        &self,
        key: &K,
        value: &(Duration, Bytes),
        now: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        self.expire_after_create(key, value, now)
    }
}

impl Contender for Moka {
    const NAME: &'static str = "moka";

    fn empty() -> Self {
        let builder = moka::future::Cache::builder().expire_after(TtlOfEachWrite);
        builder.build_with_hasher(RandomState::new())
    }

    async fn get(&mut self, key: &str) -> Option<Bytes> {
        Moka::get(self, key).await.map(|(_, value)| value)
    }

    async fn set(&mut self, key: &str, value: Bytes, ttl: Duration) {
        self.insert(key.into(), (ttl, value)).await;
    }

    async fn settle(&mut self) {
        self.run_pending_tasks().await;
    }
}

/// A concurrent map and a clock read. It never reclaims anything.
#[derive(Clone, Default)]
pub struct Floor(Arc<DashMap<Box<str>, (Instant, Bytes), RandomState>>);

impl Contender for Floor {
    const NAME: &'static str = "floor";

    fn empty() -> Self {
        Self::default()
    }

    async fn get(&mut self, key: &str) -> Option<Bytes> {
        let (deadline, value) = &*self.0.get(key)?;
        (Instant::now() < *deadline).then(|| value.clone())
    }

    async fn set(&mut self, key: &str, value: Bytes, ttl: Duration) {
        self.0.insert(key.into(), (Instant::now() + ttl, value));
    }
}

/// The `cached` crate's sharded cache of values that know their own deadline. It reclaims an entry
/// only when that is read, or when it is told to scan them all.
pub type Cached = cached::ShardedExpiringCache<Box<str>, Dated>;

#[derive(Clone)]
pub struct Dated(Instant, Bytes);

impl cached::Expires for Dated {
    fn is_expired(&self) -> bool {
        Instant::now() >= self.0
    }
}

impl Contender for Cached {
    const NAME: &'static str = "cached";

    fn empty() -> Self {
        Self::new()
    }

    async fn get(&mut self, key: &str) -> Option<Bytes> {
        Cached::get(self, key).map(|dated| dated.1)
    }

    async fn set(&mut self, key: &str, value: Bytes, ttl: Duration) {
        Cached::set(self, key.into(), Dated(Instant::now() + ttl, value));
    }
}
