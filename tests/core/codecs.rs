//! A layer that transforms payloads.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::StreamExt;
use tower::{Layer, ServiceExt};
use tower_ttl::{
    Error, Events, Expiry, Kv, Request, Response, TtlLayer,
    protocol::{
        Capabilities, Hello, Kind, LogOp, LogReply, LogSize, Op, OpKind, Store, Value, handshake,
        send,
    },
    store::Memory,
    testing::{Faulty, ManualClock},
};

use crate::{
    indexed_store::indexed_store,
    layers::encoded,
    rig::{Checked, at, body, idle, left, secs, sets, settle},
    tiny_store::tiny_store,
};

fn service(store: impl Store, clock: &ManualClock) -> Kv {
    let layer = TtlLayer::new(secs(10)).clock(clock.clone()).events(Events::on_startup());
    Kv::new(layer.layer(store))
}

fn native(clock: &ManualClock) -> impl Store + use<> {
    TtlLayer::new(Expiry::Never).clock(clock.clone()).layer(Memory::new())
}

fn is_plain(bytes: &[u8]) -> bool {
    bytes.windows(6).any(|window| window == b"secret")
}

/// Writes in every way, lets three entries expire, and checks every payload that the store is sent.
async fn check_nothing_plain_is_sent(store: impl Store, clock: &ManualClock) -> Checked {
    let sent: Arc<Mutex<Vec<Bytes>>> = Arc::default();
    let spy = store.map_request({
        let sent = Arc::clone(&sent);
        move |Request { op, extensions }| {
            let note = |value: Value| {
                sent.lock().unwrap().push(value.clone().into_bytes()?);
                Ok(value)
            };
            Request { op: op.map_payloads(note).expect("it holds no stream"), extensions }
        }
    });
    let kv = service(encoded(spy), clock);
    let mut events = kv.expirations().group("g").await?;
    kv.set("a", "secret 1").ttl(idle(10)).await?;
    assert!(kv.set("a", "secret 2").if_equals("secret 1").await?);
    assert!(kv.expire("a", secs(5)).if_equals("secret 2").await?);
    kv.copy("a", "b").await?;
    kv.rename("b", "c").await?;
    kv.set_stream("d", body(&["secret", " 2"])).await?;
    kv.set("e", "secret 3").await?;
    assert!(kv.delete("e").if_equals("secret 3").await?);
    clock.advance(secs(10));
    for _ in 0..3 {
        assert_eq!(events.next().await.unwrap()?.value().unwrap(), "secret 2");
    }
    let sent = sent.lock().unwrap();
    assert!(sent.len() >= 4 && !sent.iter().any(|bytes| is_plain(bytes)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn no_plain_payload_reaches_a_store_or_its_event_log() -> Checked {
    let clock = ManualClock::new(at(0));
    check_nothing_plain_is_sent(Memory::new(), &clock).await?;
    check_nothing_plain_is_sent(tiny_store(), &clock).await?;
    check_nothing_plain_is_sent(native(&clock), &clock).await?;

    let indexed = indexed_store(None);
    check_nothing_plain_is_sent(indexed.clone(), &clock).await?;
    let read = LogOp::Read { from: 0, prefix: "".into(), limit: LogSize { events: 9, bytes: 999 } };
    let Response::Log(reply) = send(indexed, Op::Log(Box::new(read))).await? else { panic!() };
    let LogReply::Page(page) = *reply else { panic!() };
    assert_eq!(page.events.len(), 3);
    assert!(page.events.iter().all(|event| !is_plain(event.value.as_ref().unwrap())));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_comparison_outlasts_a_rewrite_of_the_same_value_and_no_other() -> Checked {
    for (meanwhile, wins) in [("old", true), ("other", false)] {
        let clock = ManualClock::new(at(0));
        let store = Faulty::new(native(&clock));
        let kv = service(encoded(store.clone()), &clock);
        kv.set("a", "old").await?;
        let held = store.hold(|op| sets(op) && op.guard().is_some_and(|guard| !guard.is_always()));
        let swap = tokio::spawn({
            let kv = kv.clone();
            async move { kv.set("a", "new").if_equals("old").await }
        });
        settle().await;
        assert_eq!(held.hits(), 1);
        kv.set("a", meanwhile).await?;
        drop(held);
        assert_eq!(swap.await.unwrap()?, wins);
        assert_eq!(kv.require("a").await?, if wins { "new" } else { meanwhile });
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_comparison_that_fails_renews_nothing() -> Checked {
    let clock = ManualClock::new(at(0));
    let kv = service(encoded(native(&clock)), &clock);
    kv.set("a", "x").ttl(idle(10)).await?;
    clock.advance(secs(4));
    assert!(!kv.delete("a").if_equals("y").await?);
    assert_eq!(left(&kv, "a").await?, Some(secs(6)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_value_that_does_not_decode_is_damaged_and_holds_up_nothing() -> Checked {
    let (store, clock) = (indexed_store(None), ManualClock::new(at(0)));
    let (kv, without_codec) = (service(encoded(store.clone()), &clock), service(store, &clock));
    let mut events = kv.expirations().await?;
    without_codec.set("expires", "x").await?;
    without_codec.set("replaced", "x").await?;
    drop(without_codec);
    assert!(matches!(kv.get("replaced").await, Err(Error::Damaged { .. })));
    kv.set("replaced", "y").ttl(secs(11)).await?;
    clock.advance(secs(11));
    for (key, value) in [("expires", None), ("replaced", Some("y".into()))] {
        let event = events.next().await.unwrap()?;
        assert_eq!((event.key().as_str(), event.value().cloned()), (Some(key), value));
    }
    Ok(())
}

#[tokio::test]
async fn a_codec_claims_no_streams_and_no_operation_that_it_does_not_know() -> Checked {
    let store = encoded(native(&ManualClock::new(at(0))));
    let Capabilities { kind: Kind::Native(ops), streams: false, .. } =
        handshake(store.clone(), Hello::default()).await?
    else {
        panic!("the claims are wrong");
    };
    assert!(ops.contains(OpKind::Move) && !ops.contains(OpKind::Upload));
    let upload = Op::Upload { key: "a".into(), body: Bytes::from("secret").into() };
    assert!(matches!(send(store, upload).await?, Response::Unsupported));
    Ok(())
}
