//! The event log on the server. Its time is the server's, so these tests wait.

#[path = "../support/events.rs"]
pub(crate) mod reading;

use std::{
    collections::BTreeMap,
    time::{Duration, UNIX_EPOCH},
};

use futures_util::FutureExt;
use tokio::time::sleep;
use tower::Layer;
use tower_ttl::{Events, Expirations, Expiry, Kv, TtlLayer, store::Redis};

use self::reading::{expect, next, poll};
use crate::{
    rig::{calls, eventually},
    support::Server,
};

pub(crate) const BRIEF: Duration = Duration::from_millis(2);
/// Long enough for a test to act before it is over, on a busy machine.
pub(crate) const SOON: Duration = Duration::from_secs(2);

pub(crate) async fn instance(server: &Server, events: Events) -> Kv {
    Kv::new(TtlLayer::new(BRIEF).events(events).layer(Redis::connect(&server.url()).await.unwrap()))
}

/// An instance with events on, a subscriber, and a member of the group `workers`.
pub(crate) async fn watch(server: &Server, events: Events) -> (Kv, [Expirations; 2]) {
    let kv = instance(server, events).await;
    let readers = [kv.expirations().await, kv.expirations().group("workers").await];
    (kv, readers.map(Result::unwrap))
}

pub(crate) async fn expect_all(readers: &mut [Expirations], expected: &[&str]) {
    for events in readers {
        expect(events, expected).await;
    }
}

/// Makes an event for each key, in order.
pub(crate) async fn lapse(kv: &Kv, keys: &[&str]) {
    for &key in keys {
        kv.set(key, "x").await.unwrap();
        sleep(2 * BRIEF).await;
        assert!(!kv.delete(key).await.unwrap());
    }
}

pub(crate) fn logged(server: &Server) -> usize {
    server.query(("XLEN", "ttl#ttl:log"))
}

#[tokio::test]
async fn events_need_no_config() {
    let server = Server::start(&["--rename-command", "CONFIG", ""]);
    let (kv, mut readers) = watch(&server, Events::on_startup()).await;
    kv.set("a", "x").await.unwrap();
    expect_all(&mut readers, &["a=x"]).await;
}

#[tokio::test]
async fn readers_past_the_capacity_are_told_what_they_lost() {
    let server = Server::start(&[]);
    let (kv, mut readers) = watch(&server, Events::on_startup().capacity(2)).await;
    lapse(&kv, &["a", "b", "c", "d", "e"]).await;
    kv.sweep().await.unwrap();
    expect_all(&mut readers, &["lost 3", "d=x", "e=x"]).await;
}

#[tokio::test]
async fn readers_past_the_retention_are_told_what_they_lost() {
    let server = Server::start(&[]);
    let (kv, mut readers) = watch(&server, Events::on_startup().retention(SOON)).await;
    lapse(&kv, &["a", "b"]).await;
    eventually("the log is trimmed", async || logged(&server) == 0).await;
    expect_all(&mut readers, &["lost 2"]).await;
    lapse(&kv, &["c"]).await;
    expect_all(&mut readers, &["c=x"]).await;
}

#[tokio::test]
async fn the_log_stays_bounded_while_only_instances_with_events_off_run() {
    let server = Server::start(&[]);
    watch(&server, Events::on_startup().capacity(2)).await.0.close().await.unwrap();
    lapse(&instance(&server, Events::off()).await, &["a", "b", "c", "d"]).await;
    assert_eq!(logged(&server), 2);
}

#[tokio::test]
async fn without_shadow_copies_the_server_keeps_no_second_copy() {
    let server = Server::start(&[]);
    for (shadow_copies, count) in [(true, 1), (false, 0)] {
        let kv = instance(&server, Events::on_startup().shadow_copies(shadow_copies)).await;
        kv.set("a", "x").ttl(100 * SOON).await.unwrap();
        assert_eq!(server.query::<u8>(("EXISTS", "ttl#ttl:shadow:a")), count);
    }
}

#[tokio::test]
async fn a_clear_reports_only_what_had_expired() {
    let server = Server::start(&[]);
    watch(&server, Events::on_startup()).await.0.close().await.unwrap();
    let quiet = instance(&server, Events::off()).await;
    quiet.set("late", "x").await.unwrap();
    quiet.set("in time", "x").ttl(SOON).await.unwrap();
    sleep(2 * BRIEF).await;
    quiet.clear().await.unwrap();
    let (kv, [_, mut member]) = watch(&server, Events::on_startup()).await;
    kv.set("last", "x").ttl(SOON).await.unwrap();
    expect(&mut member, &["late=x", "last=x"]).await;
}

#[tokio::test]
async fn a_handler_may_call_the_store_and_streams_end_on_close() {
    let server = Server::start(&[]);
    let (kv, [mut listener, mut member]) = watch(&server, Events::on_startup()).await;
    kv.set("a", "x").await.unwrap();
    let event = next(&mut member).await.unwrap();
    assert!(kv.set(event.key(), "again").if_absent().await.unwrap());
    expect(&mut listener, &["a=x", "a=again"]).await;
    expect(&mut member, &["a=again"]).await;
    let ends = tokio::join!(poll(&mut listener), poll(&mut member), kv.close());
    assert!(matches!(ends, (None, None, Ok(()))), "{ends:?}");
}

#[tokio::test]
async fn the_groups_of_two_keyspaces_each_get_their_own() {
    let server = Server::start(&[]);
    let kv = instance(&server, Events::on_startup()).await;
    let spaces = ["seat", "seats"].map(|name| kv.keyspace_named::<String>(name).unwrap());
    for space in &spaces {
        space.set("row:1", &space.name().into()).await.unwrap();
    }
    for space in &spaces {
        let event = next(&mut space.expirations().group("workers").await.unwrap()).await.unwrap();
        assert_eq!((&*event.id(), &*event.value().unwrap().unwrap()), ("row:1", space.name()));
    }
}

#[tokio::test]
async fn an_instance_with_events_off_keeps_the_due_set_right() {
    let server = Server::start(&[]);
    let (kv, mut readers) = watch(&server, Events::on_startup()).await;
    let quiet = instance(&server, Events::off()).await;
    for key in ["deleted", "persisted", "replaced", "moved"] {
        kv.set(key, "x").ttl(SOON).await.unwrap();
    }
    assert!(quiet.delete("deleted").await.unwrap());
    assert!(quiet.expire("persisted", Expiry::Never).await.unwrap());
    quiet.set("replaced", "y").ttl(Expiry::Never).await.unwrap();
    quiet.rename("moved", "arrived").await.unwrap();
    assert_eq!(server.query::<Vec<String>>(("ZRANGE", "ttl#ttl:due", 0, -1)), ["arrived"]);
    quiet.set("last", "y").ttl(SOON).await.unwrap();
    expect_all(&mut readers, &["arrived=x", "last=y"]).await;
}

#[tokio::test]
async fn events_can_be_turned_on_over_existing_data() {
    let server = Server::start(&[]);
    let quiet = instance(&server, Events::off()).await;
    quiet.set("ours", "x").ttl(SOON).await.unwrap();
    quiet.set("permanent", "x").ttl(Expiry::Never).await.unwrap();
    server.run(("SET", "ttl:theirs", "y", "PX", 2100));
    let (_kv, mut readers) = watch(&server, Events::on_startup()).await;
    expect_all(&mut readers, &["ours=x", "theirs=y"]).await;
}

#[tokio::test]
async fn a_reply_that_is_seen_late_does_not_hide_that_events_are_on() {
    let server = Server::start(&[]);
    let quiet = instance(&server, Events::off()).await;
    assert!(!quiet.has("loads the script").await.unwrap());
    let (mut late, before) = (Box::pin(quiet.has("key")), calls(&server, "evalsha"));
    assert!(late.as_mut().now_or_never().is_none());
    eventually("it is answered", async || calls(&server, "evalsha") > before).await;
    let (_kv, mut readers) = watch(&server, Events::on_startup()).await;
    let scanned = async || server.query(("HEXISTS", "ttl#ttl:settings", "scanned"));
    eventually("the keys from before are tracked", scanned).await;

    assert!(!late.await.unwrap());
    quiet.set("key", "x").await.unwrap();
    expect_all(&mut readers, &["key=x"]).await;
}

#[tokio::test]
async fn a_deadline_that_passes_while_its_script_runs_makes_its_event() {
    let server = Server::start(&[]);
    let (kv, [mut listener, _]) = watch(&server, Events::on_startup()).await;
    // Comparing this takes the server longer than the TTL.
    let value = vec![b'x'; 8 << 20];
    kv.set("key", value.clone()).ttl(Expiry::Never).await.unwrap();
    assert!(kv.expire("key", BRIEF / 2).if_equals(value.clone()).await.unwrap());
    assert!(next(&mut listener).await.unwrap().value().is_some_and(|had| *had == value));
}

#[tokio::test]
async fn events_with_large_values_are_read_a_few_at_a_time() {
    let server = Server::start(&[]);
    let kv = instance(&server, Events::on_startup()).await;
    let mut listener = kv.expirations().await.unwrap();
    for key in 0..8 {
        kv.set(key.to_string(), vec![b'x'; 512 << 10]).await.unwrap();
    }
    eventually("all are logged", async || logged(&server) == 8).await;
    kv.sweep().await.unwrap();
    for _ in 0..8 {
        next(&mut listener).await.unwrap();
    }
    assert!(calls(&server, "xrange") >= 4);
}

#[tokio::test]
async fn a_key_that_another_program_keeps_alive_makes_no_false_event() {
    let server = Server::start(&[]);
    let (kv, mut readers) = watch(&server, Events::on_startup()).await;
    for key in ["persisted", "extended", "rewritten", "untouched"] {
        kv.set(key, "x").ttl(SOON).await.unwrap();
    }
    server.run(("PERSIST", "ttl:persisted"));
    server.run(("PEXPIRE", "ttl:extended", 4000));
    server.run(("SET", "ttl:rewritten", "y", "PX", 4100));
    expect_all(&mut readers, &["untouched=x", "extended=x", "rewritten=y"]).await;
    assert!(kv.has("persisted").await.unwrap());
}

#[tokio::test]
async fn a_restart_with_persistence_loses_nothing() {
    let mut server = Server::start(&["--appendonly", "yes"]);
    let (kv, mut readers) = watch(&server, Events::on_startup()).await;
    lapse(&kv, &["unread"]).await;
    kv.set("meanwhile", "x").ttl(SOON / 4).await.unwrap();
    server.stop();
    sleep(SOON / 4).await;
    server.restart();
    expect_all(&mut readers, &["unread=x", "meanwhile=x"]).await;
}

#[tokio::test]
async fn after_a_restart_without_persistence_readers_are_told_and_go_on() {
    let mut server = Server::start(&[]);
    let (kv, mut readers) = watch(&server, Events::on_startup()).await;
    lapse(&kv, &["before"]).await;
    expect_all(&mut readers, &["before=x"]).await;
    server.restart();
    expect_all(&mut readers, &["lost some"]).await;
    eventually("a write gets through", async || kv.set("after", "x").await.is_ok()).await;
    expect_all(&mut readers, &["after=x"]).await;
}

#[tokio::test]
async fn the_keys_of_version_1_are_read_and_what_nobody_needs_is_trimmed() {
    let server = Server::start(&[]);
    for command in [
        "HSET ttl#ttl:settings format 1 events values retention 253402300800000 capacity 99 head 3000-3 scanned 1",
        "XADD ttl#ttl:log 1000-1 key done deadline 900 id e1 value x",
        "XADD ttl#ttl:log 2000-2 key acked deadline 1900 id e2 value x",
        "XADD ttl#ttl:log 3000-3 key stream deadline 2900 id e3 none -",
        "XGROUP CREATE ttl#ttl:log 0:workers 2000-2",
        "ZADD ttl#ttl:due 4000 seat",
        "SET ttl#ttl:shadow:seat ada",
    ] {
        server.run(Vec::from_iter(command.split(' ')));
    }
    let (_kv, [_, mut member]) =
        watch(&server, Events::on_startup().retention(Duration::MAX)).await;
    let oldest = || {
        server.query::<Vec<(String, BTreeMap<String, String>)>>(("XRANGE", "ttl#ttl:log", "-", "+"))
    };
    eventually("the log is trimmed", async || oldest()[0].0 == "3000-3").await;
    let stream = next(&mut member).await.unwrap();
    assert_eq!((stream.id(), stream.value()), ("e3", None));
    assert_eq!(stream.expires_at(), UNIX_EPOCH + Duration::from_millis(2900));
    expect(&mut member, &["seat=ada"]).await;
    let (id, fields) = oldest().pop().unwrap();
    assert!(id.ends_with("-4") && fields["deadline"] == "4000", "{id} {fields:?}");
}
