//! Several instances on one server, which come and go.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::sleep;
use tower::Layer;
use tower_ttl::{Events, Kv, TtlLayer, store::Redis};

use crate::{
    events::{
        SOON, instance, lapse,
        reading::{expect, next, pair},
        watch,
    },
    support::Server,
};

const KEYS: u64 = 100;
const WRITES_PER_KEY: usize = 200;

/// Writes one key through all instances, and gives the events that are due. Only the server knows
/// whether a value was replaced in time, so each change is one that tells.
async fn churn(instances: &[Kv], seed: u64) -> Vec<String> {
    let (key, mut random) = (format!("key {seed}"), fastrand::Rng::with_seed(seed));
    let mut due = Vec::new();
    for write in 0..WRITES_PER_KEY {
        let kv = random.choice(instances).unwrap();
        let ttl = Duration::from_millis(random.u64(1..=30));
        let set = || kv.set(&key, write.to_string()).ttl(ttl);
        let deletes = random.u8(..4) == 0;
        let in_time = if deletes { kv.delete(&key).await } else { set().if_present().await };
        let in_time = in_time.unwrap();
        if deletes || !in_time {
            set().await.unwrap();
        }
        if in_time {
            due.pop();
        }
        due.push(format!("{key}={write}"));
        sleep(Duration::from_millis(random.u64(..20))).await;
    }
    due
}

#[tokio::test(flavor = "multi_thread")]
async fn under_churn_each_subscriber_gets_exactly_the_events_that_are_due() {
    let server = Server::start(&[]);
    let (mut instances, mut readers) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let kv = instance(&server, Events::on_startup()).await;
        readers.push(kv.expirations().await.unwrap());
        instances.push(kv);
    }
    readers.push(instances[0].expirations().group("workers").await.unwrap());
    let listeners = Vec::from_iter(readers.into_iter().map(|mut events| {
        tokio::spawn(async move {
            let mut got = Vec::new();
            while let event = next(&mut events).await.unwrap()
                && pair(&event) != "last=x"
            {
                event.ack().await.unwrap();
                got.push(pair(&event));
            }
            got.sort();
            got
        })
    }));

    let mut due = join_all((0..KEYS).map(|key| churn(&instances, key))).await.concat();
    due.sort();
    let writes = KEYS as usize * WRITES_PER_KEY;
    println!("{} of {writes} writes expired", due.len());
    assert!(due.len() > KEYS as usize && due.len() < writes, "the churn had only one outcome");
    instances[0].set("last", "x").ttl(Duration::from_millis(50)).await.unwrap();
    for listener in listeners {
        let got = listener.await.unwrap();
        assert!(got == due, "{} events came, and {} were due", got.len(), due.len());
    }
}

const MEMBER_URL: &str = "TOWER_TTL_MEMBER_URL";
const KILL_TEST: &str = "events_across_instances::a_member_that_is_killed_has_its_event_repeated";

/// Runs itself again as the member, which takes an event and never acknowledges it.
#[tokio::test]
async fn a_member_that_is_killed_has_its_event_repeated() {
    if let Ok(url) = env::var(MEMBER_URL) {
        let layer = TtlLayer::new(SOON).events(Events::on_startup());
        let kv = Kv::new(layer.layer(Redis::connect(&url).await.unwrap()));
        let mut member = kv.expirations().group("workers").lease(SOON).await.unwrap();
        println!("\ntook {}", next(&mut member).await.unwrap().id());
        return sleep(30 * SOON).await;
    }
    let server = Server::start(&[]);
    let kv = instance(&server, Events::on_startup()).await;
    lapse(&kv, &["seat"]).await;
    let mut member = Command::new(env::current_exe().unwrap())
        .args([KILL_TEST, "--exact", "--nocapture"])
        .env(MEMBER_URL, server.url())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(member.stdout.take().unwrap()).lines().map_while(Result::ok);
    let taken = lines.find_map(|line| line.strip_prefix("took ").map(String::from));
    member.kill().unwrap();
    member.wait().unwrap();

    let mut heir = kv.expirations().group("workers").lease(SOON).await.unwrap();
    let again = next(&mut heir).await.unwrap();
    assert_eq!((Some(again.id()), &*pair(&again)), (taken.as_deref(), "seat=x"));
}

#[tokio::test]
async fn what_lapses_while_no_instance_runs_arrives_afterwards_with_its_value() {
    let server = Server::start(&[]);
    let (before, _) = watch(&server, Events::on_startup()).await;
    before.set("seat", "ada").ttl(SOON).await.unwrap();
    before.close().await.unwrap();
    sleep(SOON + SOON / 4).await;
    assert_eq!(server.query::<u8>(("EXISTS", "ttl:seat")), 0);
    assert_eq!(server.query::<u8>(("XLEN", "ttl#ttl:log")), 0);
    let (_after, [_, mut member]) = watch(&server, Events::on_startup()).await;
    expect(&mut member, &["seat=ada"]).await;
}
