//! Pollers that sleep until an entry is due.

use std::time::Duration;

use tokio::time::sleep;
use tower::Layer;
use tower_ttl::{Events, Kv, TtlLayer, store::Redis};

use crate::{
    events::{instance, reading::expect},
    idle::{commands_per_second, expect_wakeups},
    rig::{HOUR, calls, eventually},
    support::{Monitor, Server},
};

async fn polling_every(interval: Duration, server: &Server) -> Kv {
    let redis = Redis::builder().poll_interval(interval).connect(&server.url()).await.unwrap();
    Kv::new(TtlLayer::new(HOUR).events(Events::on_startup()).layer(redis))
}

#[tokio::test]
async fn an_idle_instance_sends_a_few_commands_a_second() {
    let servers = [Server::start(&[])];
    let kv = instance(&servers[0], Events::on_startup()).await;
    let (rates, _) = commands_per_second(&kv, &servers).await;
    // About four: a claim, a ping, a trim, and the member's look at its lease.
    assert!(rates[0] <= 6.0, "{rates:?}");
}

#[tokio::test]
async fn an_instance_that_never_polls_is_woken_by_any_writer_also_after_a_reconnect() {
    let servers = [Server::start(&[])];
    let (server, kv) = (&servers[0], polling_every(HOUR, &servers[0]).await);
    let (rates, mut listener) = commands_per_second(&kv, &servers).await;
    assert_eq!(rates, [0.0]);
    let writer = instance(server, Events::off()).await;
    expect_wakeups(&writer, &mut listener).await;

    server.run(("CLIENT", "KILL", "TYPE", "normal"));
    writer.ping().await.unwrap();
    expect_wakeups(&writer, &mut listener).await;
    server.run("FLUSHALL");
    expect(&mut listener, &["lost some"]).await;
}

#[tokio::test]
async fn writes_that_are_due_after_the_first_entry_wake_nobody() {
    let server = Server::start(&[]);
    let kv = polling_every(HOUR, &server).await;
    kv.set("first", "x").await.unwrap();
    let before = calls(&server, "del");
    for key in 0..100 {
        kv.set(key.to_string(), "x").await.unwrap();
    }
    assert_eq!((before, calls(&server, "del")), (1, 1));
    assert_eq!(server.query::<Vec<String>>(("KEYS", "*wake*")), [""; 0]);
}

#[tokio::test]
async fn a_server_without_tracking_is_polled_at_the_interval() {
    let server = Server::start(&[]);
    server.run(("ACL", "SETUSER", "default", "-client|tracking"));
    let kv = polling_every(Duration::from_millis(250), &server).await;
    let mut listener = kv.expirations().await.unwrap();
    let is_scanned = async || server.query(("HEXISTS", "ttl#ttl:settings", "scanned"));
    eventually("the scan for older keys is done", is_scanned).await;
    let monitor = Monitor::start(&server);
    sleep(Duration::from_secs(1)).await;
    assert!(monitor.finish().len() <= 6);
    kv.set("key", "x").ttl(Duration::from_millis(1)).await.unwrap();
    expect(&mut listener, &["key=x"]).await;
}

#[tokio::test]
async fn an_entry_that_wakes_nobody_as_from_0_1_0_is_found_all_the_same() {
    let server = Server::start(&[]);
    let kv = instance(&server, Events::on_startup()).await;
    let mut listener = kv.expirations().await.unwrap();
    sleep(Duration::from_millis(300)).await;
    server.run(("ZADD", "ttl#ttl:due", 1000, "key"));
    expect(&mut listener, &["key"]).await;
}

#[cfg(feature = "metrics")]
#[tokio::test]
async fn a_gauge_follows_the_backlog_of_a_group() {
    use metrics_util::debugging::{DebugValue, DebuggingRecorder};
    let recorder = DebuggingRecorder::new();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let shows = |backlog: f64| {
        recorder.snapshotter().snapshot().into_vec().iter().any(|(key, .., value)| {
            let labels = Vec::from_iter(key.key().labels().map(|label| label.value()));
            labels == ["workers", ""] && *value == DebugValue::Gauge(backlog.into())
        })
    };
    let server = Server::start(&[]);
    let kv = instance(&server, Events::on_startup()).await;
    let mut member = kv.expirations().group("workers").await.unwrap();
    crate::events::lapse(&kv, &["a", "b", "c"]).await;
    eventually("it shows three", async || shows(3.0)).await;
    expect(&mut member, &["a=x", "b=x"]).await;
    eventually("it shows one", async || shows(1.0)).await;
}
