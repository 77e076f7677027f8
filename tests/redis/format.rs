//! What one release stored opens in every later one.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use futures_util::stream;
use tower_ttl::{Error, Expiry, store::Redis};

use crate::{
    rig::{IDLE, MINUTE, assert_about, connect, left, start, tagged_keys},
    support::Server,
};

const BOXED: &str = r#"{"@unikvs/ttl":1,"expiresAt":1000,"data":0}"#;

fn year_3000() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(32_503_680_000)
}

/// A fixture has a command on each line, with `%` and two hex digits for a byte that is no text.
pub(crate) fn server_with(fixture: &str) -> Server {
    let unescape = |arg: &str| {
        let mut parts = arg.split('%');
        let mut bytes = parts.next().unwrap().as_bytes().to_vec();
        for (byte, rest) in parts.map(|part| part.split_at(2)) {
            bytes.push(u8::from_str_radix(byte, 16).unwrap());
            bytes.extend(rest.bytes());
        }
        bytes
    };
    let server = Server::start(&[]);
    for command in fixture.lines() {
        server.run(Vec::from_iter(command.split(' ').map(unescape)));
    }
    server
}

fn version_1() -> Server {
    server_with(include_str!("../fixtures/redis-1.txt"))
}

#[tokio::test]
async fn version_1_is_read() {
    let server = version_1();
    let kv = connect(&server.url()).await;
    for (key, value, deadline) in [
        ("permanent", "bytes", None),
        ("fixed", "bytes", Some(year_3000())),
        ("idle", "bytes", Some(year_3000())),
        ("boxed", BOXED, None),
        ("stream", "bytes", Some(year_3000())),
    ] {
        assert_eq!(kv.ttl(key).await.unwrap().unwrap().expires_at(), deadline, "{key}");
        assert_eq!(kv.require(key).await.unwrap(), value, "{key}");
    }
    server.run(("EXPIRE", "ttl:idle", 30));
    kv.require("idle").await.unwrap();
    assert_about(left(&kv, "idle").await, MINUTE);
}

#[tokio::test]
async fn version_1_is_written() {
    let (server, kv) = start().await;
    kv.set("idle", "bytes").ttl(IDLE).await.unwrap();
    kv.set("boxed", BOXED).await.unwrap();
    kv.set_stream("stream", stream::iter([Ok::<_, Error>(Bytes::from("bytes"))]))
        .ttl(Expiry::Never)
        .await
        .unwrap();

    // An id is random, and a cap depends on the expiry.
    let fields = |server: &Server, key: &str| {
        let mut fields: BTreeMap<String, String> = server.query(("HGETALL", key));
        fields.entry("id".into()).and_modify(|id| *id = id.len().to_string());
        fields.entry("cap".into()).and_modify(String::clear);
        fields
    };
    let fixture = version_1();
    for key in ["ttl:idle", "ttl:boxed", "ttl:stream"] {
        assert_eq!(fields(&server, key), fields(&fixture, key));
    }
}

#[tokio::test]
async fn version_2_is_read_and_labels_of_unknown_kinds_are_carried() {
    let server = server_with(include_str!("../fixtures/redis-2.txt"));
    let kv = connect(&server.url()).await;
    assert_eq!(kv.increment("counter", 1).await.unwrap().value(), 42);
    assert_eq!(tagged_keys(&kv, "ada").await, ["counter", "tagged"]);
    kv.update("tagged", |old| old.unwrap().to_vec()).await.unwrap();
    assert_eq!(kv.require("tagged").await.unwrap(), "bytes");
    let labels: Vec<u8> = server.query(("HGET", "ttl:tagged", "labels"));
    assert_eq!(labels, b"\x01\0\0\0\x03ada\x7f\0\0\0\x01?");
}

#[tokio::test]
async fn a_later_layout_is_refused() {
    let server = Server::start(&[]);
    server.run(("SET", "ttl#ttl:layout", "2"));
    assert!(matches!(Redis::connect(&server.url()).await, Err(Error::UnknownFormat { .. })));
}
