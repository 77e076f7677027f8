//! Checks that concurrent calls and moves of the clock are linearizable, with the sweeper running.
//!
//! A failure prints its seed and its history. `HISTORY_SEEDS=10000` runs more of them.

mod generate;
mod history;
#[cfg(feature = "postgres")]
#[path = "../../support/postgres/mod.rs"]
mod postgres;
#[cfg(feature = "redis")]
#[path = "../../support/redis/mod.rs"]
mod servers;
mod spec;

use std::{
    env,
    sync::Arc,
    time::{Duration, SystemTime},
};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::sleep;
use tower::{Layer, ServiceExt};
use tower_ttl::{
    Events, Expiry, Kv, Request, TtlLayer,
    protocol::{Guard, Op, Store},
    store::Memory,
    testing::ManualClock,
};

use self::{
    generate::Mix,
    history::{Event, Subject, is_linearizable},
    spec::{Spec, Step},
};
use crate::{
    call::{Answer, Call, Condition, Ttl, time_at},
    unruly::pausing,
};

/// A service on each of `stores`, all on one manual clock.
fn subject(stores: &[impl Store], events: bool, pause: u64) -> Subject {
    let clock = ManualClock::new(time_at(1_800_000_000_000));
    let mut layer = TtlLayer::new(Expiry::Never).clock(clock.clone());
    if events {
        layer = layer.events(Events::on_startup());
    }
    let services = stores.iter().map(|store| Kv::new(layer.layer(store.clone()))).collect();
    let mut mixes = vec![Mix::Plain, Mix::CountersAndTags];
    // A plain store is atomic within one service.
    mixes.extend((stores.len() == 1).then_some(Mix::Atomics));
    Subject { services, clock: Some(clock), pause, mixes }
}

/// A service on each of `stores`, which share a server and its clock.
#[cfg(any(feature = "postgres", feature = "redis"))]
fn on_a_server(stores: &[impl Store], events: bool) -> Subject {
    let mixes = vec![Mix::Plain, Mix::CountersAndTags, Mix::Atomics];
    Subject { clock: None, mixes, ..subject(stores, events, 4) }
}

/// Runs `seeds` histories with events off, and as many with them on.
async fn check(seeds: u64, make: impl AsyncFn(bool) -> Subject) {
    let seeds = env::var("HISTORY_SEEDS").map_or(seeds, |seeds| seeds.parse().unwrap());
    for events in [false, true] {
        let subject = make(events).await;
        for seed in 0..seeds {
            if let Some(log) = subject.find_anomaly(seed).await {
                let lines = log.iter().map(|(_, task, event)| format!("{task}: {event:?}\n"));
                panic!("seed {seed}, events {events}:\n{}", lines.collect::<String>());
            }
        }
    }
}

/// Takes seeded times to answer, so that calls overlap in many ways.
fn slow_memory() -> impl Store {
    let rng = Arc::new(Mutex::new(Rng::with_seed(1)));
    pausing(Memory::new(), move || {
        let mut rng = rng.lock();
        let longest = if rng.u8(..8) == 0 { 100 } else { 10 };
        sleep(Duration::from_millis(rng.u64(..longest)))
    })
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn on_memory_across_threads() {
    check(200, async |events| subject(&[Memory::new()], events, 0)).await;
}

#[tokio::test(start_paused = true)]
async fn on_a_slow_store() {
    let mixes = || vec![Mix::Plain, Mix::CountersAndTags, Mix::AtomicsAndDeadlines];
    check(150, async |events| Subject { mixes: mixes(), ..subject(&[slow_memory()], events, 40) })
        .await;
}

#[tokio::test(start_paused = true)]
async fn on_two_services_that_share_a_store() {
    check(100, async |events| subject(&vec![slow_memory(); 2], events, 40)).await;
}

#[cfg(feature = "disk")]
#[tokio::test(flavor = "multi_thread")]
async fn on_disk() {
    let dir = tempfile::TempDir::new().unwrap();
    check(20, async |events| {
        let disk = tower_ttl::store::Disk::open(dir.path().join(events.to_string())).await;
        subject(&[disk.unwrap()], events, 1)
    })
    .await;
}

#[cfg(feature = "disk")]
#[tokio::test(flavor = "multi_thread")]
async fn on_two_services_that_share_a_disk() {
    let dir = tempfile::TempDir::new().unwrap();
    check(10, async |events| {
        let disk = tower_ttl::store::Disk::open(dir.path().join(events.to_string())).await;
        Subject { mixes: vec![Mix::Atomics], ..subject(&vec![disk.unwrap(); 2], events, 1) }
    })
    .await;
}

#[cfg(feature = "redis")]
#[tokio::test(flavor = "multi_thread")]
async fn on_two_instances_over_redis() {
    let server = servers::Server::start(&[]);
    let connect = async || tower_ttl::store::Redis::connect(&server.url()).await.unwrap();
    check(20, async |events| on_a_server(&[connect().await, connect().await], events)).await;
}

#[cfg(feature = "postgres")]
#[tokio::test(flavor = "multi_thread")]
async fn on_two_instances_over_postgres() {
    let server = postgres::Server::start(&["fsync = off"]);
    let connect = async || tower_ttl::store::Postgres::connect(&server.url()).await.unwrap();
    check(20, async |events| on_a_server(&[connect().await, connect().await], events)).await;
}

#[tokio::test(start_paused = true)]
async fn the_check_catches_a_shared_store_that_ignores_guards() {
    let careless = slow_memory().map_request(|mut request: Request| {
        if let Op::Set { guard, .. } | Op::Delete { guard, .. } = &mut request.op {
            *guard = Guard::Always;
        }
        request
    });
    let subject = subject(&vec![careless; 2], false, 40);
    for seed in 0..200 {
        if subject.find_anomaly(seed).await.is_some() {
            return;
        }
    }
    panic!("every history passed");
}

#[test]
fn a_read_may_see_an_expired_value_only_if_it_overlaps_the_move_of_the_clock() {
    let set = Call::Set("a", "x".into(), Ttl::Typed(Expiry::At(time_at(5))), Condition::Always);
    let mut log = [
        (0, Event::Began(Step::Call(set))),
        (0, Event::Ended(Answer::Flag(true))),
        (1, Event::Began(Step::Clock(5))),
        (0, Event::Began(Step::Call(Call::Get("a")))),
        (1, Event::Ended(Answer::Done)),
        (0, Event::Ended(Answer::Value("x".into()))),
    ]
    .map(|(task, event)| (SystemTime::UNIX_EPOCH, task, event))
    .to_vec();
    assert!(is_linearizable(Spec::new(0), &log));
    log.swap(3, 4);
    assert!(!is_linearizable(Spec::new(0), &log));
}
