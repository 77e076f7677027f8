//! Tags, and their indexes on the server.

use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use tower_ttl::Expiry;

use crate::rig::{
    HOUR, IDLE, MINUTE, assert_about, body, calls, connect, eventually, pttl, start, stored_keys,
    tagged_keys,
};

const INDEX: &str = "ttl#ttl:tag:ada";

#[tokio::test]
async fn a_plain_set_by_any_instance_replaces_the_tags_even_with_the_same_value_and_deadline() {
    let (server, kv) = start().await;
    let other = connect(&server.url()).await;
    for expiry in [Expiry::Never, Expiry::At(SystemTime::now() + HOUR)] {
        for values in [&["text"][..], &["5"], &["5", "text", "5"]] {
            kv.set("key", values[0]).tag("ada").ttl(expiry).await.unwrap();
            assert!(other.has("key").await.unwrap());
            for &value in &values[values.len() / 2..] {
                other.set("key", value).ttl(expiry).await.unwrap();
            }
            assert_eq!(kv.delete_tagged("ada").await.unwrap(), 0, "{values:?}");
            assert_eq!(stored_keys(&server), ["ttl:key"]);
        }
    }
}

#[tokio::test]
async fn every_kind_of_value_keeps_its_tags_and_takes_them_away_with_it() {
    let (server, kv) = start().await;
    for kind in ["text", "5", "stream"] {
        match kind {
            "stream" => kv.set_stream("a", body(1, 1)).tag("ada").await,
            value => kv.set("a", value).tag("ada").tag("bob").await,
        }
        .unwrap();
        for expiry in [IDLE, Expiry::Never, MINUTE.into()] {
            assert!(kv.expire("a", expiry).await.unwrap());
            assert_eq!(tagged_keys(&kv, "ada").await, ["a"], "{kind} {expiry:?}");
        }
        assert_about(pttl(&server, INDEX), MINUTE);
        kv.copy("a", "b").await.unwrap();
        kv.rename("a", "c").await.unwrap();
        kv.copy("b", "d").await.unwrap();
        assert_eq!(tagged_keys(&kv, "ada").await, ["b", "c", "d"], "{kind}");
        assert!(kv.delete("b").await.unwrap() && kv.take("c").await.unwrap().is_some());
        kv.clear().await.unwrap();
        assert_eq!(stored_keys(&server), [""; 0], "{kind}");
    }
}

#[tokio::test]
async fn nothing_of_the_index_is_left_after_its_entries_have_expired() {
    let (server, kv) = start().await;
    kv.set("permanent", "x").tag("all").ttl(Expiry::Never).await.unwrap();
    let brief = Duration::from_millis(300);
    let count = std::env::var("TAGGED_ENTRIES").map_or(2000, |count| count.parse().unwrap());
    let sets = stream::iter(0..count).map(|number| {
        let idle = Expiry::Idle { idle: brief, max: None };
        let (value, expiry) = [("x", brief.into()), ("5", brief.into()), ("x", idle)][number % 3];
        kv.set(number.to_string(), value).tag("all").tag((number / 2).to_string()).ttl(expiry)
    });
    sets.buffer_unordered(2000).try_collect::<()>().await.unwrap();
    assert!(kv.delete("permanent").await.unwrap());
    eventually("the server is empty", async || stored_keys(&server).is_empty()).await;
}

#[tokio::test]
async fn an_index_that_lives_on_sheds_its_expired_members() {
    let (server, kv) = start().await;
    kv.set("lasting", "x").tag("ada").await.unwrap();
    for number in 0..50 {
        let key = number.to_string();
        kv.set(&key, "x").tag("ada").ttl(Duration::from_millis(1)).await.unwrap();
        eventually("it has expired", async || !kv.has(&key).await.unwrap()).await;
    }
    assert_eq!(server.query::<u8>(("ZCARD", INDEX)), 2);
}

#[tokio::test]
async fn a_renewal_extends_the_index() {
    let (server, kv) = start().await;
    kv.set("session", "x").tag("ada").ttl(IDLE).await.unwrap();
    server.run(("EXPIRE", "ttl:session", 30));
    assert_eq!(tagged_keys(&kv, "ada").await, ["session"]);
    assert_about(pttl(&server, INDEX), MINUTE / 2);
    kv.require("session").await.unwrap();
    assert_about(pttl(&server, INDEX), MINUTE);
}

#[tokio::test]
async fn a_listing_reads_only_its_own_entries_and_needs_no_writes() {
    let (server, kv) = start().await;
    try_join_all((0..1000).map(|key| kv.set(key.to_string(), "x").tag("bob"))).await.unwrap();
    kv.set("hers", "x").tag("ada").await.unwrap();
    server.run(("CONFIG", "RESETSTAT"));
    assert_eq!(tagged_keys(&kv, "ada").await, ["hers"]);
    assert_eq!(["scan", "type"].map(|name| calls(&server, name)), [0, 1]);
    server.run(("CONFIG", "SET", "min-replicas-to-write", 1));
    assert_eq!(tagged_keys(&kv, "bob").await.len(), 1000);
}
