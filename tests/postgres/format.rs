//! What one release stored opens in every later one.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use tower_ttl::{Error, Expiry, Key};

use crate::{
    reading::expect,
    rig::{Schema, millis, with_events},
    support::Server,
};

fn year_3000() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(32_503_680_000)
}

fn long_key() -> String {
    "long".repeat(150)
}

/// The fixture is a dump of the schema `fixture`, with its functions.
fn version_1() -> Schema {
    let schema = Schema::new();
    let dump = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/postgres-1.sql");
    Server::shared()
        .query(&std::fs::read_to_string(dump).unwrap().replace("fixture", &schema.name));
    schema
}

#[tokio::test]
async fn version_1_is_read() {
    let kv = with_events(version_1().store().await);
    for (key, deadline) in [
        ("permanent", None),
        ("fixed", Some(year_3000())),
        ("stream", Some(year_3000())),
        (long_key().as_str(), None),
    ] {
        assert_eq!(kv.ttl(key).await.unwrap().unwrap().expires_at(), deadline, "{key}");
        assert_eq!(kv.require(key).await.unwrap(), "bytes", "{key}");
    }
    assert_eq!(kv.require("idle").await.unwrap(), "bytes");
    let tagged: Vec<Key> = kv.tagged("user:7").await.unwrap().try_collect().await.unwrap();
    assert_eq!(tagged, ["fixed"]);
    expect(&mut kv.expirations().group("workers").await.unwrap(), &["lapsed=bytes"]).await;
}

#[tokio::test]
async fn version_1_is_written() {
    let schema = Schema::new();
    let kv = with_events(schema.store().await);
    kv.expirations().group("workers").await.unwrap();
    kv.set("permanent", "bytes").ttl(Expiry::Never).await.unwrap();
    kv.set(long_key(), "bytes").ttl(Expiry::Never).await.unwrap();
    kv.set("fixed", "bytes").ttl(Expiry::At(year_3000())).tag("user:7").await.unwrap();
    let idle = Duration::from_secs(500 * 365 * 86_400);
    kv.set("idle", "bytes").ttl(Expiry::Idle { idle, max: None }).await.unwrap();
    let body = stream::iter([Ok::<_, Error>(Bytes::from("bytes"))]);
    kv.set_stream("stream", body).ttl(Expiry::At(year_3000())).await.unwrap();
    kv.set("lapsed", "bytes").ttl(millis(1)).await.unwrap();
    tokio::time::sleep(millis(5)).await;
    kv.sweep().await.unwrap();

    // Versions and the ids of streams are random, and some times are those of the write.
    let rows = "SELECT id, long_key, size, tags, value, length(stream), substr(attributes, 1, 1),
            substr(attributes, CASE id WHEN 'idle' THEN 18 ELSE 10 END) FROM ttl_entries ORDER BY id;
        TABLE ttl_tags; TABLE ttl_groups; TABLE ttl_format; SELECT start, data FROM ttl_chunks;
        SELECT number, size, key, value FROM ttl_events;
        SELECT first, next, events, bytes, settings FROM ttl_log";
    assert_eq!(schema.query(rows), version_1().query(rows));
}

#[tokio::test]
async fn a_later_format_is_refused() {
    let schema = version_1();
    schema.query("UPDATE ttl_format SET version = 2");
    let refused = schema.builder().connect(&Server::shared().url()).await;
    assert!(matches!(refused, Err(Error::UnknownFormat { found }) if found == "2"));
}
