//! What callers are told, and what the store holds on to, while the server takes no writes.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use tokio::time::timeout;
use tower_ttl::Error;

use crate::{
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
