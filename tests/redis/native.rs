//! Values are the server's own strings, with its own expiry and on its own clock.

use std::time::SystemTime;

use tower::Layer;
use tower_ttl::{Error, Expiry, Kv, TtlLayer, store::Redis, testing::ManualClock};

use crate::{
    rig::{
        HOUR, IDLE, MINUTE, assert_about, body, calls, eventually, left, pttl, start, stored_keys,
    },
    support::Server,
};

#[tokio::test]
async fn a_value_is_its_own_bytes_with_the_servers_expiry() {
    let (server, kv) = start().await;
    // The first write goes by script, and the second by a plain `SET`.
    for key in ["first", "second"] {
        kv.set(key, r#"{"a":1}"#).ttl(MINUTE).await.unwrap();
        assert_eq!(server.query::<String>(("GET", format!("ttl:{key}"))), r#"{"a":1}"#);
        assert_about(pttl(&server, &format!("ttl:{key}")), MINUTE);
    }
    kv.set("first", "permanent").ttl(Expiry::Never).await.unwrap();
    assert_eq!(server.query::<i64>(("PTTL", "ttl:first")), -1);
    assert_eq!(stored_keys(&server), ["ttl:first", "ttl:second"]);
}

#[tokio::test]
async fn a_get_or_a_set_is_one_command() {
    let (server, kv) = start().await;
    kv.set("key", "loads the script").await.unwrap();
    server.run(("CONFIG", "RESETSTAT"));
    for _ in 0..100 {
        kv.set("key", "value").await.unwrap();
        kv.require("key").await.unwrap();
    }
    assert_eq!([calls(&server, "set"), calls(&server, "get")], [100, 100]);
    assert!(calls(&server, "evalsha") < 50);
}

#[tokio::test]
async fn reads_of_tagged_values_run_no_script_and_still_tell_every_other_kind_apart() {
    let (server, kv) = start().await;
    kv.set("tagged", "a").tag("t").await.unwrap();
    kv.set("idle", "b").tag("t").ttl(IDLE).await.unwrap();
    kv.set("counter", "7").tag("t").await.unwrap();
    kv.set("plain", "c").await.unwrap();
    kv.require("tagged").await.unwrap();
    let scripts = calls(&server, "evalsha");
    assert_eq!(kv.require("tagged").await.unwrap(), "a");
    assert_eq!(kv.get("missing").await.unwrap(), None);
    assert_eq!(calls(&server, "evalsha"), scripts);

    for (key, value, scripts) in [("idle", "b", 1), ("counter", "7", 0), ("plain", "c", 0)] {
        kv.require("tagged").await.unwrap();
        let before = calls(&server, "evalsha");
        assert_eq!(kv.require(key).await.unwrap(), value);
        assert_eq!(calls(&server, "evalsha") - before, scripts);
    }
}

#[tokio::test]
async fn ttl_follows_another_programs_expire_and_persist() {
    let (server, kv) = start().await;
    kv.set("plain", "value").await.unwrap();
    kv.set("idle", "value").ttl(IDLE).await.unwrap();
    kv.set_stream("stream", body(1, 2)).await.unwrap();
    for key in ["plain", "idle", "stream"] {
        server.run(("EXPIRE", format!("ttl:{key}"), 7200));
        assert_about(left(&kv, key).await, 2 * HOUR);

        server.run(("PERSIST", format!("ttl:{key}")));
        kv.require(key).await.unwrap();
        assert_eq!(left(&kv, key).await, None);

        server.run(("PEXPIREAT", format!("ttl:{key}"), i64::MAX));
        assert_eq!(left(&kv, key).await, None);

        server.run(("PEXPIRE", format!("ttl:{key}"), 1));
        eventually("the key has expired", async || !kv.has(key).await.unwrap()).await;
        assert_eq!(kv.get(key).await.unwrap(), None);
    }
}

#[tokio::test]
async fn a_relative_ttl_is_right_whatever_the_apps_clock_says() {
    let server = Server::start(&[]);
    for skewed in [SystemTime::now() - 24 * HOUR, SystemTime::now() + 24 * HOUR] {
        let clock = ManualClock::new(skewed);
        let store = Redis::connect(&server.url()).await.unwrap();
        let kv = Kv::new(TtlLayer::new(MINUTE).max_ttl(HOUR).clock(clock.clone()).layer(store));
        kv.set("scripted", "value").await.unwrap();
        kv.set("plain", "value").await.unwrap();
        kv.set("idle", "value").ttl(IDLE).await.unwrap();
        kv.set_stream("stream", body(1, 1)).await.unwrap();
        kv.set("changed", "value").ttl(Expiry::Never).await.unwrap();
        assert_about(pttl(&server, "ttl:changed"), HOUR);
        assert!(kv.expire("changed", MINUTE).await.unwrap());

        clock.advance(2 * HOUR);
        for key in ["scripted", "plain", "idle", "stream", "changed"] {
            kv.require(key).await.unwrap();
            assert_about(pttl(&server, &format!("ttl:{key}")), MINUTE);
            assert_about(left(&kv, key).await, MINUTE);
        }
    }
}

#[tokio::test]
async fn scripts_are_sent_again_after_a_script_flush() {
    let (server, kv) = start().await;
    for _ in 0..2 {
        assert!(kv.set("key", "value").if_absent().await.unwrap());
        kv.set_stream("stream", body(1, 1)).await.unwrap();
        kv.rename("key", "moved").await.unwrap();
        assert_eq!(kv.take("moved").await.unwrap().unwrap(), "value");
        server.run(("SCRIPT", "FLUSH"));
    }
}

#[tokio::test]
async fn a_full_server_refuses_writes_and_still_reads_and_deletes() {
    let (server, kv) = start().await;
    for key in ["kept", "taken", "deleted"] {
        kv.set(key, "value").await.unwrap();
    }
    kv.set("idle", "value").ttl(IDLE).await.unwrap();
    server.run(("CONFIG", "SET", "maxmemory", 1));

    assert!(matches!(kv.set("kept", "new").await, Err(Error::Full)));
    assert!(matches!(kv.set("new", "new").if_absent().await, Err(Error::Full)));
    assert!(matches!(kv.set_stream("kept", body(1, 1)).await, Err(Error::Full)));
    assert!(matches!(kv.copy("kept", "new").await, Err(Error::Full)));

    assert_eq!(kv.require("kept").await.unwrap(), "value");
    assert_eq!(kv.require("idle").await.unwrap(), "value");
    assert!(kv.expire("kept", MINUTE).await.unwrap());
    assert_about(left(&kv, "kept").await, MINUTE);
    assert_eq!(kv.take("taken").await.unwrap().unwrap(), "value");
    assert!(kv.delete("deleted").await.unwrap());
    kv.clear().await.unwrap();
    assert!(stored_keys(&server).is_empty());
}
