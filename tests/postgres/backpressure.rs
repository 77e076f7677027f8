//! Many writers, callers who give up, and a server that takes no writes.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{
    StreamExt,
    future::{poll_immediate, try_join_all},
};
use tokio::time::timeout;
use tower_ttl::{Error, Kv, store::Postgres};

use crate::{
    pressure::{Writers, reclaiming_keeps_up},
    rig::{Schema, eventually, layered, millis},
    support::Server,
};

#[tokio::test(flavor = "multi_thread")]
async fn only_so_many_abandoned_writes_are_kept_and_reads_go_on() {
    let schema = Schema::new();
    let builder = schema.builder().timeout(Duration::from_secs(120));
    let kv = layered(builder.connect(&Server::shared().url()).await.unwrap());
    kv.set("first", "x").await.unwrap();
    let blocker = schema.begin("LOCK ttl_entries IN EXCLUSIVE MODE").await;
    let (value, mut written) = (Bytes::from(vec![b'x'; 1 << 20]), 0);
    eventually("writes are refused", async || {
        written += 1;
        let set = timeout(millis(50), kv.set(written.to_string(), value.clone())).await;
        // Only a caller that waits finds out that the server has stalled.
        kv.require("first").await.unwrap();
        matches!(set, Ok(Err(Error::Overloaded)))
    })
    .await;

    blocker.batch_execute("ROLLBACK").await.unwrap();
    eventually("service has resumed", async || kv.set("first", "y").await.is_ok()).await;
    assert!(schema.count("ttl_entries") <= 17);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_past_the_bound_waits_for_a_server_that_answers() {
    let schema = Schema::new();
    let (kv, value) = (schema.kv().await, Bytes::from(vec![b'x'; 1 << 20]));
    try_join_all((0..40).map(|key| kv.set(key.to_string(), value.clone()))).await.unwrap();
    assert_eq!(schema.count("ttl_entries"), 40);
}

#[test]
fn reclaiming_keeps_up_with_two_thousand_writers() {
    let stored =
        async |store: &Postgres| Kv::new(store.clone()).keys("").await.unwrap().count().await;
    let writers = Writers { count: 2000, yielding: true, events: false };
    reclaiming_keeps_up(writers, async || Schema::new().store().await, stored);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_write_never_lands_after_a_later_delete() {
    let schema = Schema::new();
    let kv = schema.kv().await;
    let blocker = schema.begin("LOCK ttl_entries IN EXCLUSIVE MODE").await;
    let writer = kv.clone();
    let set = tokio::spawn(async move { writer.set("a", "x").await });
    eventually("the write waits", async || schema.waiting() > 0).await;
    set.abort();
    let mut delete = Box::pin(kv.delete("a").into_future());
    assert!(timeout(millis(100), &mut delete).await.is_err());
    blocker.batch_execute("ROLLBACK").await.unwrap();
    assert!(delete.await.unwrap());
    assert_eq!(schema.count("ttl_entries"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_are_awaited_late_keep_no_connection_and_no_lock() {
    let builder = Schema::new().builder().max_connections(1);
    let kv = layered(builder.connect(&Server::shared().url()).await.unwrap());
    kv.set("n", "0").tag("t").await.unwrap();
    let mut increment = Box::pin(kv.increment("n", 1).into_future());
    let mut listing = kv.tagged("t").await.unwrap();
    let _ = (poll_immediate(&mut increment).await, poll_immediate(listing.next()).await);
    kv.increment("n", 1).await.unwrap();
    increment.await.unwrap();
    assert_eq!(kv.require("n").await.unwrap(), "2");
}
