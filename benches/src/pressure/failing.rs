//! A group in which some events always fail, while healthy ones keep coming.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, future::try_join_all};
use tokio::time::{interval, sleep};
use tower_ttl::{Events, Kv};

use super::{
    runtime,
    subject::{Subject, TTL},
};
use crate::harness::Comparison;

const MEMBERS: usize = 8;
/// How long a handler takes to fail.
const FAILURE: Duration = Duration::from_millis(1);
const LEASE: Duration = Duration::from_millis(100);

pub(super) fn run(stores: &[&str], counts: &[usize], length: Duration) {
    let figures = [
        "written",
        "handled",
        "worst lag, ms",
        "backlog at the end",
        "log halfway",
        "log at the end",
    ];
    let mut table = Comparison::new(&["store", "failing", "healthy/s"], &figures, &[]);
    for store in stores {
        for (failing, rate) in counts.iter().map(|&failing| (failing, failing / 10)) {
            table.row(
                &[store, &failing, &rate],
                runtime(2).block_on(case(store, failing, rate, length)),
            );
        }
    }
    println!("Healthy events, beside others that {MEMBERS} members never acknowledge\n\n{table}");
}

async fn case(store: &str, failing: usize, rate: usize, length: Duration) -> Vec<f64> {
    let subject = Subject::new(store, Events::on_startup()).await;
    let kv = &subject.kv;
    let members = Vec::from_iter((0..MEMBERS).map(|_| tokio::spawn(work(kv.clone()))));
    try_join_all((0..failing).map(|n| kv.set(format!("failing {n}"), "x"))).await.unwrap();
    // The first try of each failing event is as urgent as any other, so the count starts after those.
    sleep(2 * TTL + 3 * FAILURE * (failing / MEMBERS) as u32).await;
    let (began, mut ticks, mut written) = (Instant::now(), interval(Duration::from_millis(100)), 0);
    let mut logged = Vec::new();
    for part in [length / 2, length] {
        while began.elapsed() < part {
            ticks.tick().await;
            let batch = written..written + rate / 10;
            written = batch.end;
            try_join_all(batch.map(|n| kv.set(format!("healthy {n}"), "x"))).await.unwrap();
        }
        logged.push(subject.logged().await.map_or(f64::NAN, |events| events as f64));
    }
    sleep(TTL + Duration::from_secs(1)).await;
    let backlog = kv.groups().await.unwrap()[0].backlog;
    kv.close().await.unwrap();
    let lags = try_join_all(members).await.unwrap().concat();
    let worst = lags.iter().max().map_or(f64::INFINITY, |lag| lag.as_secs_f64() * 1000.0);
    [vec![written as f64, lags.len() as f64, worst, backlog as f64], logged].concat()
}

/// Gives the lag of each healthy event that it has handled.
async fn work(kv: Kv) -> Vec<Duration> {
    let mut events = kv.expirations().group("workers").lease(LEASE).await.unwrap();
    let mut lags = Vec::new();
    while let Some(event) = events.next().await {
        let event = event.expect("no event is lost");
        if event.key().starts_with(b"failing") {
            sleep(FAILURE).await;
        } else if event.ack().await.is_ok() && event.attempt() == 1 {
            lags.push(event.expires_at().elapsed().expect("it is not early"));
        }
    }
    lags
}
