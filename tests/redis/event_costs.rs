//! What events take of the server's memory and time.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::sleep;
use tower_ttl::{Error, Events, Expiry, Kv};

use crate::{
    events::{
        BRIEF, SOON, instance, lapse, logged,
        reading::{expect, next},
    },
    rig::{HOUR, calls, eventually},
    support::Server,
};

/// An instance with events off, on a prefix where they are on, so that nothing polls or trims.
async fn unattended(server: &Server, events: Events) -> Kv {
    let first = instance(server, events).await;
    first.expirations().await.unwrap();
    first.close().await.unwrap();
    instance(server, Events::off()).await
}

fn due(server: &Server) -> Vec<String> {
    server.query(("ZRANGE", "ttl#ttl:due", 0, -1))
}

#[tokio::test]
async fn once_claiming_is_behind_each_write_claims_more_than_it_adds() {
    let server = Server::start(&[]);
    let kv = unattended(&server, Events::on_startup()).await;
    try_join_all((0..400).map(|key| kv.set(format!("old{key}"), "x"))).await.unwrap();
    sleep(Duration::from_millis(300)).await;
    try_join_all((0..100).map(|key| kv.set(format!("new{key}"), "x").ttl(HOUR))).await.unwrap();
    try_join_all((0..100).map(|key| kv.increment(key.to_string(), 1).ttl(HOUR))).await.unwrap();
    assert_eq!((logged(&server), due(&server).len()), (400, 200));
}

#[tokio::test]
async fn a_log_that_nobody_trims_stays_within_its_bytes() {
    let server = Server::start(&[]);
    let kv = unattended(&server, Events::on_startup().capacity_bytes(6)).await;
    lapse(&kv, &["a"]).await;
    server.run(("HSET", "ttl#ttl:settings", "untrimmed", 0, "allowed", 6));
    lapse(&kv, &["b", "c", "d", "e", "f"]).await;
    assert_eq!(logged(&server), 3);
}

#[tokio::test]
async fn other_keys_are_not_copied_by_any_instance_until_they_are_chosen() {
    let server = Server::start(&[]);
    let kv = instance(&server, Events::on_startup().only(["hold:"])).await;
    kv.set("hold:1", "x").ttl(HOUR).await.unwrap();
    let quiet = instance(&server, Events::off()).await;
    for kv in [&kv, &quiet] {
        kv.set("idle", "x").ttl(Expiry::Idle { idle: HOUR, max: None }).await.unwrap();
        kv.set("session", "x").ttl(HOUR).await.unwrap();
    }
    quiet.set("hold:2", "x").ttl(HOUR).await.unwrap();
    assert_eq!(due(&server), ["hold:1", "hold:2"]);
    assert_eq!(server.query::<Vec<String>>(("KEYS", "*shadow*")).len(), 2);
    kv.close().await.unwrap();

    let before = calls(&server, "evalsha");
    for _ in 0..100 {
        quiet.set("session", "x").ttl(HOUR).await.unwrap();
    }
    assert!(calls(&server, "evalsha") - before < 50);

    let wider = instance(&server, Events::on_startup()).await;
    wider.expirations().await.unwrap();
    eventually("the other keys are tracked", async || due(&server).len() == 4).await;
}

#[tokio::test]
async fn events_that_no_group_needs_go_before_a_write_is_refused() {
    let server = Server::start(&["--maxmemory", "8mb"]);
    let kv = instance(&server, Events::on_startup()).await;
    let lapse_large = async || {
        kv.set("key", vec![b'x'; 100_000]).await?;
        sleep(2 * BRIEF).await;
        Ok::<_, Error>(())
    };
    for _ in 0..200 {
        lapse_large().await.unwrap();
    }

    let mut member = kv.expirations().group("workers").await.unwrap();
    eventually("it is full", async || matches!(lapse_large().await, Err(Error::Full))).await;
    assert_eq!(next(&mut member).await.unwrap().value().unwrap().len(), 100_000);
}

#[tokio::test]
async fn a_claim_copies_no_large_value_and_a_group_that_keeps_up_loses_none() {
    let server = Server::start(&[]);
    let kv = instance(&server, Events::on_startup()).await;
    let mut member = kv.expirations().group("workers").await.unwrap();
    server.run(("CONFIG", "RESETSTAT"));
    let sets = (0..8).map(|key| kv.set(key.to_string(), vec![key; 1 << 20]).ttl(SOON));
    try_join_all(sets).await.unwrap();
    for _ in 0..8 {
        let event = next(&mut member).await.unwrap();
        let byte = event.key().to_string().parse::<u8>().unwrap();
        assert!(*event.value().unwrap() == vec![byte; 1 << 20]);
    }
    assert_eq!(["get", "rename"].map(|name| calls(&server, name)), [0, 8]);
    lapse(&kv, &["small"]).await;
    expect(&mut member, &["small=x"]).await;
}

#[tokio::test]
async fn a_script_that_goes_through_large_values_reads_only_a_few() {
    let server = Server::start(&["--slowlog-log-slower-than", "0", "--slowlog-max-len", "100000"]);
    let json = format!(r#"{{"data":"{}"}}"#, "x".repeat(1 << 20));
    (0..8).for_each(|key| server.run(("SET", format!("ttl:{key}"), &json, "EX", 3600)));
    let kv = instance(&server, Events::on_startup()).await;
    assert_eq!(crate::rig::listed_keys(&kv, "").await.len(), 8);
    eventually("all are tracked", async || due(&server).len() == 8).await;

    // Each entry is an id, a time, a duration, the command, and the client's address and name.
    type Logged = (u64, u64, u64, Vec<Vec<u8>>, String, String);
    let log: Vec<Logged> = server.query(("SLOWLOG", "GET", -1));
    let scripts = log.split(|entry| entry.3[0].starts_with(b"EVAL"));
    let by_script = |entry: &&Logged| entry.3[0] == b"GET" && !entry.4.starts_with("127.");
    let most_reads = scripts.map(|commands| commands.iter().filter(by_script).count()).max();
    assert!(matches!(most_reads, Some(1..=2)), "{most_reads:?}");
}
