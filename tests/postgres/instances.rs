//! Loads, tiers, leases and counters of several instances.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use tower_ttl::Kv;

use crate::{
    instance::Instance,
    proxy::Proxy,
    rig::{Schema, eventually, layered, millis, url_through},
    shared,
    support::Server,
};

async fn behind_a_proxy(schema: &Schema) -> (Kv, Proxy) {
    let proxy = Proxy::start(Server::shared()).await;
    (layered(schema.builder().connect(&url_through(&proxy)).await.unwrap()), proxy)
}

#[tokio::test(flavor = "multi_thread")]
async fn three_hundred_callers_on_three_instances_cause_one_load() {
    let schema = Schema::new();
    let instance = async |_| Instance::new(schema.store().await).kv;
    shared::three_hundred_callers_cause_one_load(&join_all((0..3).map(instance)).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn another_instance_takes_over_from_one_that_is_cut_off() {
    let schema = Schema::new();
    let (survivor, (doomed, proxy)) = (schema.kv().await, behind_a_proxy(&schema).await);
    shared::a_load_is_taken_over(doomed, || proxy.black_hole(), &survivor).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_removal_in_another_instance_overrules_a_load() {
    let schema = Schema::new();
    let ours = Instance::new(schema.store().await).kv;
    shared::a_removal_overrules_a_load(&ours, &schema.kv().await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_instance_serves_the_stale_value_that_another_loaded() {
    let schema = Schema::new();
    shared::a_stale_value_is_shared(&schema.kv().await, &schema.kv().await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_in_front_lasts_a_second() {
    let schema = Schema::new();
    let (ours, theirs) = (Instance::new(schema.store().await), schema.kv().await);
    ours.kv.set("written", "10").await.unwrap();
    theirs.set("read", "10").await.unwrap();
    ours.caches("read", "10").await;
    theirs.set("read", "12").await.unwrap();
    theirs.delete("written").await.unwrap();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(ours.kv.get_many(["read", "written"]).await.unwrap(), [Some("12".into()), None]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lease_holder_that_is_cut_off_learns_of_its_loss_first() {
    let schema = Schema::new();
    let (rival, (holder, proxy)) = (schema.kv().await, behind_a_proxy(&schema).await);
    shared::a_holder_learns_of_its_loss_first(&holder, || proxy.black_hole(), &rival).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_increments_on_three_instances_give_each_number_once() {
    let schema = Schema::new();
    let instances = join_all((0..3).map(|_| schema.kv())).await;
    let increment = async |kv: &Kv| kv.increment("tickets", 1).await.unwrap().value();
    let mut numbers = join_all(instances.iter().cycle().take(600).map(increment)).await;
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(1..=600));
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_of_the_tag_index_outlives_its_entries() {
    let schema = Schema::new();
    let kv = schema.kv().await;
    let set = async |n: u32| {
        kv.set(n.to_string(), "x").tag("all").tag((n / 2).to_string()).ttl(millis(200)).await
    };
    assert!(join_all((0..1000).map(set)).await.iter().all(Result::is_ok));
    let is_empty = async || schema.count("ttl_entries") + schema.count("ttl_tags") == 0;
    eventually("the tables are empty", is_empty).await;
}
