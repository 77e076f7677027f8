//! Random histories, checked against a simple model.

#[path = "../support/model/mod.rs"]
mod driver;

use std::time::Duration;

use tower::{Layer, ServiceExt};
use tower_ttl::{
    Expiry, Response, TtlLayer,
    protocol::{SharedClock, Store},
    store::{Fanout, Memory},
};

use self::driver::{Targets, check};
use crate::{indexed_store::indexed_store, rig::with_memorys_hints, tiny_store::tiny_store};

const SEEDS: u64 = 150;

fn durable_memory() -> impl Store {
    Memory::new().map_response(|mut answer| {
        if let Response::Capabilities(capabilities) = &mut answer {
            capabilities.hints.durable = true;
        }
        answer
    })
}

fn tiers(targets: &mut Targets, back: impl Store) -> Fanout {
    let front = TtlLayer::new(Expiry::Never).max_ttl(Duration::from_secs(1)).clock(targets.clock());
    Fanout::new()
        .target("front", front.layer(targets.add(Memory::new())))
        .target("back", targets.add(back))
        .repair()
}

#[tokio::test(start_paused = true)]
async fn memory_follows_the_model() {
    check(SEEDS, async |targets| targets.add(Memory::new())).await;
}

#[tokio::test(start_paused = true)]
async fn memory_follows_the_model_with_its_due_index_and_the_short_ways() {
    check(SEEDS, async |targets| with_memorys_hints(targets.add(Memory::new()))).await;
}

#[tokio::test(start_paused = true)]
async fn a_store_of_raw_bytes_follows_the_model() {
    check(SEEDS, async |targets| targets.add(tiny_store())).await;
}

#[tokio::test(start_paused = true)]
async fn a_durable_store_follows_the_model() {
    check(SEEDS, async |targets| targets.add(durable_memory())).await;
}

#[tokio::test(start_paused = true)]
async fn a_fanout_of_copies_follows_the_model() {
    check(SEEDS, async |targets| {
        Fanout::new()
            .target("raw", targets.add(tiny_store()))
            .target("memory", targets.add(Memory::new()))
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn tiers_with_repair_follow_the_model() {
    check(SEEDS, async |targets| tiers(targets, Memory::new())).await;
}

#[tokio::test(start_paused = true)]
async fn tiers_over_a_durable_store_follow_the_model() {
    check(SEEDS, async |targets| tiers(targets, durable_memory())).await;
}

#[tokio::test(start_paused = true)]
async fn an_indexed_store_follows_the_model() {
    check(SEEDS, async |targets| targets.add(indexed_store(None))).await;
}

#[tokio::test(start_paused = true)]
async fn an_indexed_store_with_its_own_clock_follows_the_model() {
    check(SEEDS, async |targets| {
        let clock = SharedClock::new(targets.clock());
        targets.add(indexed_store(Some(clock)))
    })
    .await;
}
