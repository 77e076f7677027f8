//! Loads that several instances share through Redis.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::future::{join_all, pending, try_join_all};
use tokio::{sync::oneshot, time::sleep};
use tower::BoxError;
use tower_ttl::store::Redis;

use crate::{
    instance::Instance,
    rig::{connect, eventually, start},
    support::{Proxy, Server},
};

#[tokio::test(flavor = "multi_thread")]
async fn three_hundred_callers_on_three_instances_cause_one_load() {
    let (server, loads) = (Server::start(&[]), AtomicUsize::new(0));
    let instance = async |_| Instance::new(Redis::connect(&server.url()).await.unwrap()).kv;
    let kvs = join_all((0..3).map(instance)).await;
    let loader = || async {
        sleep(Duration::from_millis(200)).await;
        Ok(loads.fetch_add(1, SeqCst).to_string())
    };
    let callers = kvs.iter().cycle().take(300).map(|kv| kv.get_or_load("k", loader));
    assert_eq!(try_join_all(callers).await.unwrap(), vec!["0"; 300]);
    assert_eq!(loads.load(SeqCst), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn another_instance_takes_over_from_one_that_is_cut_off() {
    let (server, survivor) = start().await;
    let proxy = Proxy::start(&server).await;
    let (doomed, (started, loading)) = (connect(&proxy.url()).await, oneshot::channel());
    let hung = || async {
        started.send(()).unwrap();
        pending::<Result<Bytes, BoxError>>().await
    };
    let task = tokio::spawn(async move { doomed.get_or_load("k", hung).await });
    loading.await.unwrap();
    proxy.black_hole();
    task.abort();
    let load = survivor.get_or_load("k", || async { Ok("v") }).timeout(Duration::from_secs(30));
    assert_eq!([load.await.unwrap(), survivor.require("k").await.unwrap()], ["v", "v"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_removal_in_another_instance_overrules_a_load() {
    let (server, ours) = start().await;
    let theirs = connect(&server.url()).await;
    for how in ["delete", "tagged", "clear"] {
        let loader = || async {
            match how {
                "delete" => assert!(!theirs.delete("k").await?),
                "tagged" => assert_eq!(theirs.delete_tagged("t").await?, 0),
                _ => theirs.clear().await?,
            }
            Ok("old")
        };
        assert_eq!(ours.get_or_load("k", loader).tag("t").await.unwrap(), "old");
        assert_eq!(ours.get("k").await.unwrap(), None);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_instance_serves_the_stale_value_that_another_loaded() {
    let (server, ours) = start().await;
    let (theirs, grace) = (connect(&server.url()).await, Duration::from_secs(600));
    let load = theirs.get_or_load("k", || async { Ok("old") }).ttl(Duration::from_secs(2));
    load.stale_if_error(grace).await.unwrap();
    eventually("it has expired", async || !ours.has("k").await.unwrap()).await;
    let failing = || async { Err::<Bytes, _>("down".into()) };
    assert_eq!(ours.get_or_load("k", failing).stale_if_error(grace).await.unwrap(), "old");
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
