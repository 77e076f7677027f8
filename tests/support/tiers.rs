//! An instance with `Memory` in front of a shared store.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tower::Layer;
use tower_ttl::{
    Kv, TtlLayer,
    protocol::Store,
    store::{Fanout, Memory},
};

pub(crate) struct Instance {
    pub(crate) kv: Kv,
    /// The front tier alone.
    pub(crate) front: Kv,
}

impl Instance {
    pub(crate) fn new(shared: impl Store) -> Self {
        let (layer, memory) = (TtlLayer::new(Duration::from_secs(3600)), Memory::new());
        let tiers = Fanout::new().target("memory", memory.clone()).target("shared", shared);
        Self { kv: Kv::new(layer.layer(tiers.repair())), front: Kv::new(layer.layer(memory)) }
    }

    /// Reads `key` until it gives `value`, and the front tier has kept that for a moment.
    pub(crate) async fn caches(&self, key: &str, value: &str) {
        let wait = async {
            loop {
                let read = self.kv.get(key).await.ok().flatten();
                sleep(Duration::from_millis(5)).await;
                let copy = self.front.get(key).await.unwrap();
                if read.is_some_and(|read| read == value) && copy.is_some_and(|it| it == value) {
                    return;
                }
            }
        };
        let waited = timeout(Duration::from_secs(30), wait).await;
        assert!(waited.is_ok(), "the front tier never had {value:?} under {key:?}");
    }
}
