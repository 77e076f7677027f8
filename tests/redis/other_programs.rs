//! What other programs have stored under the prefix.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tower_ttl::{Error, Expiry};

use crate::rig::{HOUR, IDLE, MINUTE, assert_about, left, listed_keys, pttl, start, stored_keys};

const EXPIRED: &str = r#"{"@unikvs/ttl":1,"expiresAt":1000,"data":"old"}"#;

fn in_millis(left: Duration) -> u128 {
    (SystemTime::now() + left).duration_since(UNIX_EPOCH).unwrap().as_millis()
}

fn envelope(left: Duration) -> String {
    format!(r#"{{"@unikvs/ttl":1,"expiresAt":{},"data":[1]}}"#, in_millis(left))
}

#[tokio::test]
async fn an_envelope_in_any_layout_becomes_a_native_value() {
    let (server, kv) = start().await;
    let at = in_millis(MINUTE);
    for stored in [
        envelope(MINUTE),
        format!(r#" {{ "data": [1], "expiresAt": {at}, "@unikvs/ttl": 1 }}"#),
        format!(r#"{{"expiresAt":{at},"data":[1],"@unikvs\/ttl":1}}"#),
        " ".repeat(100) + &envelope(MINUTE),
    ] {
        server.run(("SET", "ttl:key", &stored));
        assert_eq!(kv.require("key").await.unwrap(), "[1]", "from {stored}");
        assert_eq!(server.query::<String>(("GET", "ttl:key")), "[1]");
        assert_about(pttl(&server, "ttl:key"), MINUTE);
    }
}

#[tokio::test]
async fn of_an_envelope_and_its_keys_expiry_the_earlier_wins() {
    let (server, kv) = start().await;
    for (inside, outside) in [(MINUTE, HOUR), (HOUR, MINUTE)] {
        server.run(("SET", "ttl:key", envelope(inside), "EX", outside.as_secs()));
        assert_eq!(kv.require("key").await.unwrap(), "[1]");
        assert_about(left(&kv, "key").await, MINUTE);
    }
}

#[tokio::test]
async fn an_expired_envelope_is_missing_to_whatever_meets_it_first() {
    let (server, kv) = start().await;
    for key in ["get", "has", "take", "delete", "expire", "copy", "claim"] {
        server.run(("SET", format!("ttl:{key}"), EXPIRED));
    }
    assert_eq!(kv.get("get").await.unwrap(), None);
    assert!(!kv.has("has").await.unwrap());
    assert_eq!(kv.take("take").await.unwrap(), None);
    assert!(!kv.delete("delete").await.unwrap());
    assert!(!kv.expire("expire", HOUR).await.unwrap());
    assert!(matches!(kv.copy("copy", "to").await, Err(Error::KeyNotFound { .. })));
    assert!(kv.set("claim", "mine").if_absent().await.unwrap());
    assert_eq!(stored_keys(&server), ["ttl:claim"]);
}

#[tokio::test]
async fn keys_leaves_out_an_expired_envelope_and_converts_none() {
    let (server, kv) = start().await;
    let (live, other_version) = (envelope(MINUTE), EXPIRED.replace(":1,", ":2,"));
    server.run(("MSET", "ttl:expired", EXPIRED, "ttl:live", &live, "ttl:other", other_version));
    server.run(("RPUSH", "ttl:list", "item"));
    kv.set("ours", EXPIRED).await.unwrap();
    assert_eq!(listed_keys(&kv, "").await, ["list", "live", "other", "ours"]);
    assert_eq!(server.query::<String>(("GET", "ttl:live")), live);
}

#[tokio::test]
async fn an_envelope_is_read_on_a_full_server() {
    let (server, kv) = start().await;
    server.run(("MSET", "ttl:expired", EXPIRED, "ttl:live", envelope(MINUTE)));
    server.run(("CONFIG", "SET", "maxmemory", 1));
    assert_eq!(kv.require("live").await.unwrap(), "[1]");
    assert_eq!(kv.get("expired").await.unwrap(), None);
}

#[tokio::test]
async fn what_only_resembles_an_envelope_is_left_as_it_is() {
    let (server, kv) = start().await;
    let other_version = EXPIRED.replace(":1,", ":2,");
    server.run(("SET", "ttl:theirs", &other_version));
    assert_eq!(left(&kv, "theirs").await, None);
    assert_eq!(kv.take("theirs").await.unwrap().unwrap(), other_version);

    kv.set("ours", EXPIRED).await.unwrap();
    assert!(kv.expire("ours", Expiry::Never).await.unwrap());
    assert_eq!(kv.require("ours").await.unwrap(), EXPIRED);
}

#[tokio::test]
async fn another_type_is_an_error_to_read_and_is_left_as_it_is() {
    let (server, kv) = start().await;
    let commands: [&[&str]; 4] = [
        &["RPUSH", "ttl:key", "item"],
        &["HSET", "ttl:key", "name", "value"],
        &["HSET", "ttl:key", "format", "1"],
        &["HSET", "ttl:key", "format", "2", "value", "newer", "boxed", "1"],
    ];
    for command in commands {
        server.run(command);
        let before: Vec<u8> = server.query(("DUMP", "ttl:key"));
        let errors = [
            kv.get("key").await.err(),
            kv.take("key").await.err(),
            kv.set("key", "new").if_equals("old").await.err(),
            kv.expire("key", IDLE).await.err(),
        ];
        let damaged = |error: &Option<Error>| matches!(error, Some(Error::Damaged { .. }));
        assert!(errors.iter().all(damaged), "{command:?}: {errors:?}");
        assert!(!kv.set("key", "new").if_absent().await.unwrap());
        assert!(kv.expire("key", MINUTE).await.unwrap());
        assert_about(left(&kv, "key").await, MINUTE);
        assert_eq!(server.query::<Vec<u8>>(("DUMP", "ttl:key")), before);
        assert!(kv.delete("key").await.unwrap());

        server.run(command);
        kv.set("key", "new").await.unwrap();
        assert_eq!(kv.take("key").await.unwrap().unwrap(), "new");
    }
}
