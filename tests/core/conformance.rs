use std::time::Duration;

use tower::{Layer, ServiceBuilder};
use tower_ttl::{
    Expiry, TtlLayer,
    store::{Fanout, Memory, WhenFull},
    testing::conformance::Suite,
};

use crate::tiny_store::tiny_store;

#[tokio::test(flavor = "multi_thread")]
async fn memory() {
    Suite::new(async |_| Memory::new()).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn bounded_memory() {
    for when_full in [WhenFull::Evict, WhenFull::Refuse] {
        Suite::new(async |_| Memory::bounded(16 << 20, when_full)).run().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_of_raw_bytes() {
    Suite::new(async |_| tiny_store()).without_listing().run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_never_answers_at_once() {
    Suite::new(async |_| ServiceBuilder::new().buffer(8).service(Memory::new())).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn stacked_layers() {
    Suite::new(async |time| TtlLayer::new(Expiry::Never).clock(time).layer(Memory::new()))
        .run()
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fanout_of_copies() {
    Suite::new(async |_| Fanout::new().target("raw", tiny_store()).target("memory", Memory::new()))
        .without_listing()
        .run()
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fanout_of_tiers_with_repair() {
    Suite::new(async |time| {
        let front = TtlLayer::new(Expiry::Never).max_ttl(Duration::from_secs(1)).clock(time);
        Fanout::new()
            .target("front", front.layer(Memory::new()))
            .target("back", Memory::new())
            .repair()
    })
    .run()
    .await;
}
