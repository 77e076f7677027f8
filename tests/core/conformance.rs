use std::time::Duration;

use tower::{Layer, ServiceBuilder};
use tower_ttl::{
    Expiry, TtlLayer,
    protocol::SharedClock,
    store::{Fanout, Memory, WhenFull},
    testing::conformance::{Suite, Time},
};

use crate::{
    indexed_store::indexed_store,
    layers::{encoded, prefixed},
    tiny_store::tiny_store,
};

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

fn tiers(time: Time) -> Fanout {
    let front = TtlLayer::new(Expiry::Never).max_ttl(Duration::from_secs(1)).clock(time);
    Fanout::new().target("front", front.layer(Memory::new())).target("back", Memory::new()).repair()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fanout_of_tiers_with_repair() {
    Suite::new(async |time| tiers(time)).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_indexed_store() {
    Suite::new(async |_| indexed_store(None)).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_indexed_store_with_its_own_clock() {
    Suite::new(async |time| indexed_store(Some(SharedClock::new(time)))).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_prefix_on_memory() {
    Suite::new(async |_| prefixed(Memory::new())).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_prefix_on_a_store_of_raw_bytes() {
    Suite::new(async |_| prefixed(tiny_store())).without_listing().run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_prefix_on_an_indexed_store() {
    Suite::new(async |_| prefixed(indexed_store(None))).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_prefix_on_a_fanout() {
    Suite::new(async |time| prefixed(tiers(time))).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_codec_on_memory() {
    Suite::new(async |_| encoded(Memory::new())).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_codec_on_a_store_of_raw_bytes() {
    Suite::new(async |_| encoded(tiny_store())).without_listing().run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_codec_on_an_indexed_store() {
    Suite::new(async |_| encoded(indexed_store(None))).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_codec_on_a_fanout() {
    Suite::new(async |time| encoded(tiers(time))).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn both_layers_on_a_store_that_takes_one_call_at_a_time() {
    Suite::new(async |_| {
        let limited = ServiceBuilder::new().concurrency_limit(1).service(indexed_store(None));
        encoded(prefixed(limited))
    })
    .run()
    .await;
}
