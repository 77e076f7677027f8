//! Locks, the clock, and commits that share a transaction.

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use futures_util::future::join_all;
use tokio::time::sleep;
use tower::Layer;
use tower_ttl::{
    Error, Expiry, Key, Kv, TtlLayer,
    protocol::{Attributes, Check, Commit, Guard, Lifespan, Op, Payload, Put, Timestamp, Version},
    store::Postgres,
    testing::ManualClock,
};

use crate::{
    eventually::eventually,
    rig::{HOUR, Schema, ask, layered, millis},
    support::Server,
};

/// Stores `put` if `absent` has no entry.
async fn put_unless(store: &Postgres, put: &str, absent: &str) -> bool {
    let mut commit = Commit::new(Timestamp::EPOCH);
    let mut attributes = Attributes::new(Lifespan::FOREVER);
    attributes.version = Version::fresh();
    commit.checks.push(Check { key: absent.into(), version: None });
    commit.puts.push(Put { key: put.into(), attributes, payload: Payload::New("x".into()) });
    ask(store, Op::Commit(Box::new(commit))).await.unwrap().into_committed().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_waited_for_a_lock_past_the_deadline_revives_nothing() {
    let (schema, ttl) = (Schema::new(), Duration::from_secs(3));
    let kv = schema.kv().await;
    kv.set("token", "ada").ttl(ttl).await.unwrap();
    let blocker = schema.begin("SELECT FROM ttl_entries FOR UPDATE").await;
    let renewer = kv.clone();
    let renewal = tokio::spawn(async move { renewer.expire("token", HOUR).await });
    eventually("the renewal waits", async || schema.waiting() > 0).await;
    sleep(ttl).await;
    blocker.batch_execute("ROLLBACK").await.unwrap();
    assert!(!renewal.await.unwrap().unwrap());
    assert_eq!(kv.get("token").await.unwrap(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lock_that_is_never_given_up_fails_the_write_and_changes_nothing() {
    let schema = Schema::new();
    schema.kv().await.set("a", "old").await.unwrap();
    let builder = schema.builder().timeout(Duration::from_secs(2));
    let kv = layered(builder.connect(&Server::shared().url()).await.unwrap());
    let blocker = schema.begin("SELECT FROM ttl_entries FOR UPDATE").await;
    let error = kv.set("a", "new").await.unwrap_err();
    assert!(matches!(error, Error::Unavailable(_) | Error::OutcomeUnknown(_)), "{error}");
    eventually("the server gives up too", async || schema.waiting() == 0).await;
    blocker.batch_execute("ROLLBACK").await.unwrap();
    assert_eq!(kv.require("a").await.unwrap(), "old");
}

#[tokio::test]
async fn the_servers_clock_decides() {
    let schema = Schema::new();
    let skewed = async |seconds| {
        let clock = ManualClock::new(UNIX_EPOCH + Duration::from_secs(seconds));
        Kv::new(TtlLayer::new(HOUR).clock(clock).layer(schema.store().await))
    };
    let (behind, ahead) = (skewed(1000).await, skewed(9_000_000_000).await);
    behind.set("long", "x").await.unwrap();
    ahead.set("short", "x").ttl(millis(20)).await.unwrap();
    sleep(millis(30)).await;
    ahead.sweep().await.unwrap();
    assert!(ahead.has("long").await.unwrap() && !behind.has("short").await.unwrap());
}

#[tokio::test]
async fn concurrent_commits_share_a_transaction_and_fail_alone() {
    let schema = Schema::new();
    let store = schema.store().await;
    let taken = |index: usize| index.is_multiple_of(3);
    let key = |kind: &str, index: usize| format!("{kind}{index}");
    for index in (0..60).filter(|&index| taken(index)) {
        Kv::new(store.clone()).set(key("guard", index), "").await.unwrap();
    }
    let put =
        async |index: usize| put_unless(&store, &key("put", index), &key("guard", index)).await;
    let committed = join_all((0..60).map(put)).await;
    assert_eq!(committed, Vec::from_iter((0..60).map(|index| !taken(index))));
    assert_eq!(schema.count("ttl_entries"), 60);
    let puts =
        "SELECT count(*), count(DISTINCT xmin::text) <= 2 FROM ttl_entries WHERE id LIKE 'put%'";
    assert_eq!(schema.query(puts), "40|t");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_absent_key_is_locked_too() {
    let schema = Schema::new();
    let (one, other) = (schema.store().await, schema.store().await);
    for round in 0..100 {
        let (a, b) = (format!("a{round}"), format!("b{round}"));
        let (first, second) = tokio::join!(put_unless(&one, &a, &b), put_unless(&other, &b, &a));
        assert_ne!(first, second);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn instances_count_exactly_and_overlapping_writes_do_not_deadlock() {
    let schema = Schema::new();
    let work = async |seed: u64| {
        let (kv, mut rng) = (schema.kv().await, fastrand::Rng::with_seed(seed));
        for _ in 0..25 {
            kv.increment("count", 1).await.unwrap();
            let keys = rng.choose_multiple(0..12, 4);
            let sets = keys.iter().map(|key| kv.set(format!("k{key}"), "x").tag("t"));
            assert!(kv.atomic().with_all(sets).await.unwrap());
        }
    };
    join_all((0..4).map(work)).await;
    assert_eq!(schema.kv().await.require("count").await.unwrap(), "100");
}

#[tokio::test]
async fn a_large_value_is_read_copied_and_compared() {
    let (kv, large) = (
        Schema::new().kv().await,
        Bytes::from(Vec::from_iter((0..3 << 20).map(|_| fastrand::u8(..)))),
    );
    kv.set("a", large.clone()).await.unwrap();
    kv.copy("a", "b").await.unwrap();
    assert!(kv.delete("a").if_equals(large.clone()).await.unwrap());
    assert!(kv.take("b").await.unwrap() == Some(large));
}

#[tokio::test]
async fn a_damaged_row_is_an_error_until_it_is_replaced() {
    let schema = Schema::new();
    let kv = schema.kv().await;
    kv.set("a", "secret").await.unwrap();
    schema.query(r"UPDATE ttl_entries SET attributes = '\xff'");
    assert!(matches!(kv.get("a").await, Err(Error::Damaged { .. })));
    kv.set("a", "new").await.unwrap();
    assert_eq!(kv.require("a").await.unwrap(), "new");
}

#[tokio::test]
async fn with_no_layer_it_keeps_bytes_and_checks_guards() {
    let store = Schema::new().store().await;
    let kv = Kv::new(store.clone());
    for value in ["", "plain", r#"{ "@unikvs/ttl":1, "expiresAt":1000, "data":0 }"#] {
        assert!(kv.set("a", value).ttl(Expiry::Never).if_absent().await.unwrap());
        assert!(!kv.set("a", "other").if_absent().await.unwrap());
        assert_eq!(kv.require("a").await.unwrap(), value);
        assert!(!kv.delete("a").if_equals("other").await.unwrap());
        assert!(kv.delete("a").if_equals(value).await.unwrap());
    }
    let delete = ask(&store, Op::Delete { key: Key::new("a"), guard: Guard::Always }).await;
    assert!(!delete.unwrap().into_committed().unwrap());
    assert!(matches!(kv.set("a", "x").ttl(HOUR).await, Err(Error::Unsupported { .. })));
}
