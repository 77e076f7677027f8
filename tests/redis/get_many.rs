//! `get_many` is an `MGET`, and still right for what that cannot read.

use bytes::Bytes;
use tower_ttl::Error;

use crate::rig::{IDLE, MINUTE, assert_about, body, calls, pttl, start};

#[tokio::test]
async fn plain_values_and_misses_need_no_script() {
    let (server, kv) = start().await;
    kv.set("key", "value").await.unwrap();
    server.run(("CONFIG", "RESETSTAT"));
    let found = kv.get_many(["key", "missing", "key"]).await.unwrap();
    assert_eq!(found, [Some("value".into()), None, Some("value".into())]);
    assert_eq!(["mget", "get", "evalsha"].map(|name| calls(&server, name)), [1, 0, 0]);
}

#[tokio::test]
async fn every_kind_of_value_is_read_as_a_get_reads_it() {
    const EXPIRED: &str = r#"{"@unikvs/ttl":1,"expiresAt":1000,"data":0}"#;
    let (server, kv) = start().await;
    kv.set("idle", "idle").ttl(IDLE).await.unwrap();
    server.run(("EXPIRE", "ttl:idle", 30));
    kv.set("tagged", "tagged").tag("ada").await.unwrap();
    kv.set("boxed", EXPIRED).await.unwrap();
    kv.set_stream("stream", body(7, 2)).await.unwrap();
    server.run(("SET", "ttl:expired", EXPIRED));
    server.run(("SET", "ttl:live", r#"{"@unikvs/ttl":1,"expiresAt":32503680000000,"data":1}"#));

    let keys = ["idle", "tagged", "missing", "boxed", "expired", "live", "stream"];
    let mut found = kv.get_many(keys).await.unwrap();
    assert!(found.pop().unwrap().unwrap() == vec![7; 2 << 20]);
    let expected = [Some("idle"), Some("tagged"), None, Some(EXPIRED), None, Some("1")];
    assert_eq!(found, expected.map(|value| value.map(Bytes::from)));
    assert_about(pttl(&server, "ttl:idle"), MINUTE);

    server.run(("RPUSH", "ttl:list", "item"));
    assert!(matches!(kv.get_many(["live", "list"]).await, Err(Error::Damaged { .. })));
}
