//! Loads that several instances share through Redis.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tower_ttl::store::Redis;

use crate::{
    instance::Instance,
    rig::{connect, eventually, start},
    shared,
    support::{Proxy, Server},
};

#[tokio::test(flavor = "multi_thread")]
async fn three_hundred_callers_on_three_instances_cause_one_load() {
    let server = Server::start(&[]);
    let instance = async |_| Instance::new(Redis::connect(&server.url()).await.unwrap()).kv;
    shared::three_hundred_callers_cause_one_load(&join_all((0..3).map(instance)).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn another_instance_takes_over_from_one_that_is_cut_off() {
    let (server, survivor) = start().await;
    let proxy = Proxy::start(&server).await;
    let doomed = connect(&proxy.url()).await;
    shared::a_load_is_taken_over(doomed, || proxy.black_hole(), &survivor).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_removal_in_another_instance_overrules_a_load() {
    let (server, ours) = start().await;
    shared::a_removal_overrules_a_load(&ours, &connect(&server.url()).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_instance_serves_the_stale_value_that_another_loaded() {
    let (server, ours) = start().await;
    shared::a_stale_value_is_shared(&ours, &connect(&server.url()).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn with_redis_frozen_only_the_first_few_calls_wait_for_it() {
    let (server, timeout) = (Server::start(&[]), Duration::from_secs(1));
    let ours =
        Instance::new(Redis::builder().timeout(timeout).connect(&server.url()).await.unwrap());
    ours.kv.set("hot", "v").await.unwrap();
    ours.caches("hot", "v").await;
    server.freeze();
    let mut waits = 0;
    for key in (0..50).flat_map(|cold| ["hot".into(), cold.to_string()]) {
        let start = Instant::now();
        assert_eq!(ours.kv.get_or_load(key, || async { Ok("v") }).await.unwrap(), "v");
        waits += usize::from(start.elapsed() >= timeout);
    }
    assert!(waits <= 4, "{waits}");
    server.thaw();
    eventually("loads are stored again", async || {
        ours.kv.get_or_load("later", || async { Ok("v") }).await.unwrap();
        server.query(("EXISTS", "ttl:later"))
    })
    .await;
}
