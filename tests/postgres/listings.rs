//! Keys by prefix, by tag and by deadline, beyond one page.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt};
use tower_ttl::{
    Key, Kv,
    protocol::{Attributes, Commit, Lifespan, Listing, Op, Payload, Put, Timestamp, Version},
    store::Postgres,
};

use crate::{
    eventually::eventually,
    rig::{HOUR, Schema, ask, layered, millis, with_events},
    support::Server,
};

/// Stores `k0` and on with the tag `t`, each due a millisecond after the one before it.
async fn fill(store: &Postgres, count: u64, first_deadline: Timestamp) {
    let mut commit = Commit::new(Timestamp::EPOCH);
    commit.puts.extend((0..count).map(|index| {
        let mut attributes = Attributes::new(Lifespan::until(first_deadline.plus(index)));
        (attributes.version, attributes.labels) =
            (Version::fresh(), attributes.labels.with_tag(b"t"));
        Put { key: format!("k{index}").into(), attributes, payload: Payload::New("x".into()) }
    }));
    assert!(ask(store, Op::Commit(Box::new(commit))).await.unwrap().into_committed().unwrap());
}

async fn list(store: &Postgres, op: Op) -> Listing {
    ask(store, op).await.unwrap().into_listing().unwrap()
}

async fn take(listing: &mut Listing, count: usize) -> Vec<Key> {
    listing.take(count).map_ok(|listed| listed.key).try_collect().await.unwrap()
}

#[tokio::test]
async fn each_listing_gives_every_key_once() {
    let schema = Schema::new();
    let store = schema.store().await;
    fill(&store, 2100, Timestamp::EPOCH).await;
    Kv::new(store.clone()).set("l", "stays").await.unwrap();
    let by_deadline = Vec::from_iter((0..2100).map(|index| Key::from(format!("k{index}"))));
    assert!(
        take(&mut list(&store, Op::Due { now: Timestamp::EPOCH }).await, 9999).await == by_deadline
    );
    for op in [Op::Keys { prefix: "k".into() }, Op::Tagged { tag: "t".into() }] {
        let keys = take(&mut list(&store, op).await, 9999).await;
        assert!(
            keys.len() == 2100 && BTreeSet::from_iter(&keys) == BTreeSet::from_iter(&by_deadline)
        );
    }
    ask(&store, Op::Clear { prefix: "k".into() }).await.unwrap();
    assert_eq!((schema.count("ttl_entries"), schema.count("ttl_tags")), (1, 0));
}

#[tokio::test]
async fn sweepers_take_different_pages_and_one_that_stops_hides_nothing() {
    let schema = Schema::new();
    let (one, other) = (schema.store().await, schema.store().await);
    fill(&one, 1000, Timestamp::EPOCH).await;
    let due = || Op::Due { now: Timestamp::EPOCH };
    let stopped = take(&mut list(&one, due()).await, 256).await;
    let keys = take(&mut list(&other, due()).await, 9999).await;
    assert!(keys[..744].iter().all(|key| !stopped.contains(key)));
    assert!(keys[744..] == stopped);
}

#[tokio::test]
async fn long_keys_that_start_alike_stay_apart() {
    let store = Schema::new().store().await;
    let kv = layered(store.clone());
    let stem = Vec::from_iter((0..16_000).map(|_| fastrand::u8(..255)));
    let (keys, tag) = ([511, 512, 513, 544, 9000, 16_000].map(|len| &stem[..len]), &stem[..1024]);
    for key in keys {
        kv.set(key, key.len().to_string()).tag(tag).await.unwrap();
    }
    for (index, key) in keys.into_iter().enumerate() {
        assert_eq!(kv.require(key).await.unwrap(), key.len().to_string());
        let listed: BTreeSet<Key> = kv.keys(key).await.unwrap().try_collect().await.unwrap();
        assert!(listed.iter().eq(&keys[index..]), "under {} bytes", key.len());
    }
    ask(&store, Op::Clear { prefix: keys[4].into() }).await.unwrap();
    assert_eq!(kv.delete_tagged(tag).await.unwrap(), 4);
}

/// The plans are made while the tables are empty, and known to be.
#[tokio::test(flavor = "multi_thread")]
async fn no_call_scans_the_entries() {
    let (server, schema) = (Server::shared(), Schema::new());
    let setup = schema.store().await;
    schema.query(
        "ALTER TABLE ttl_entries SET (autovacuum_enabled = off); VACUUM ANALYZE ttl_entries",
    );
    let url = format!("postgres://postgres@127.0.0.1:{}?application_name=scans", server.port());
    let kv = with_events(schema.builder().max_connections(1).connect(&url).await.unwrap());
    let work = async || {
        kv.set("a", "x").tag("u").await.unwrap();
        kv.copy("a", "b").await.unwrap();
        kv.expire("b", HOUR).await.unwrap();
        kv.expire("b", millis(1)).await.unwrap();
        assert_eq!(kv.keys("a").await.unwrap().count().await, 1);
        assert_eq!(kv.delete_tagged("u").await.map(|count| count > 0).ok(), Some(true));
        kv.sweep().await.unwrap();
    };
    work().await;
    fill(&setup, 3000, Timestamp::NEVER.minus(9999)).await;
    ask(&setup, Op::Close).await.unwrap();
    for _ in 0..10 {
        work().await;
    }
    kv.close().await.unwrap();

    // A session reports what it has read when it ends.
    let ours = "pg_stat_activity WHERE application_name = 'scans'";
    eventually("the session has ended", async || schema.count(ours) == 0).await;
    let read = schema.query(
        "SELECT seq_tup_read, idx_tup_fetch FROM pg_stat_user_tables WHERE relid = 'ttl_entries'::regclass",
    );
    let (scanned, fetched) = read.split_once('|').unwrap();
    // Filling the table fetches each row once.
    assert!(scanned == "0" && (1..6000).contains(&fetched.parse::<u64>().unwrap()), "{read}");
}
