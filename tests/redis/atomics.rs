//! An `atomic` is one script, which checks everything before it writes.

use tower_ttl::Error;

use crate::{
    rig::{IDLE, MINUTE, calls, connect, start, stored_keys},
    support::{Proxy, Server},
};

#[tokio::test]
async fn a_thousand_calls_are_one_script() {
    let (server, kv) = start().await;
    kv.set("0", "loads the script").await.unwrap();
    let before = calls(&server, "evalsha");
    let sets = (0..1000).map(|key| kv.set(key.to_string(), "value"));
    assert!(kv.atomic().with_all(sets).await.unwrap());
    assert_eq!((calls(&server, "evalsha") - before, stored_keys(&server).len()), (1, 1000));
}

#[tokio::test]
async fn a_call_that_would_fail_stops_the_calls_before_it() {
    let (server, kv) = start().await;
    server.run(("RPUSH", "ttl:list", "item"));
    let first = || kv.atomic().with(kv.set("first", "value").tag("ada"));
    let idle = first().with(kv.expire("list", IDLE)).await;
    let compared = first().with(kv.delete("list").if_equals("item")).await;
    for failed in [idle, compared] {
        assert!(matches!(failed, Err(Error::Damaged { .. })), "{failed:?}");
    }
    assert_eq!(stored_keys(&server), ["ttl:list"]);
}

#[tokio::test]
async fn conditions_see_through_other_programs_envelopes() {
    let (server, kv) = start().await;
    server.run(("SET", "ttl:lookalike", r#"{"data":"@unikvs"}"#));
    server.run(("SET", "ttl:expired", r#"{"@unikvs/ttl":1,"expiresAt":1000,"data":1}"#));
    server.run(("SET", "ttl:live", r#"{"@unikvs/ttl":1,"expiresAt":32503680000000,"data":2}"#));
    let all = kv
        .atomic()
        .with(kv.expire("lookalike", MINUTE))
        .with(kv.set("expired", "new").if_absent())
        .with(kv.delete("live").if_equals("2"));
    assert!(all.await.unwrap());
    assert_eq!(stored_keys(&server), ["ttl:expired", "ttl:lookalike"]);
}

#[tokio::test]
async fn after_a_lost_reply_the_outcome_is_unknown_and_whole() {
    let server = Server::start(&[]);
    let proxy = Proxy::start(&server).await;
    let kv = connect(&proxy.url()).await;
    kv.set("a", "loads the script").if_absent().await.unwrap();
    proxy.drop_next_reply();
    let lost = kv.atomic().with(kv.delete("a")).with(kv.set("b", "value").if_absent()).await;
    assert!(matches!(lost, Err(Error::OutcomeUnknown(_))), "{lost:?}");
    assert_eq!(stored_keys(&server), ["ttl:b"]);
}
