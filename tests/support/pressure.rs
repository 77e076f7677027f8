//! Stores under load, and logs whose readers are slow or failing.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant, SystemTime},
};

use bytes::Bytes;
use futures_util::{StreamExt, future::try_join_all};
use tokio::{
    runtime::Builder,
    task::yield_now,
    time::{advance, sleep},
};
use tower::Layer;
use tower_ttl::{
    Error, Events, Kv, Response, TtlLayer,
    protocol::{LogOp, LogReply, Op, Store, send},
    testing::ManualClock,
};

const TTL: Duration = Duration::from_millis(100);
/// The writers go on for this long, and for this many writes each.
const RUN: Duration = Duration::from_secs(3);
const ROUNDS: usize = 20;
/// The sweeper needs some calls to find that it is behind, and each takes a round of the writers. In a
/// debug build those rounds can take more than the second that is allowed.
const ROUNDS_TO_NOTICE: usize = 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Writers {
    pub(crate) count: usize,
    /// Whether each lets the others run after each write, as the handlers of requests do.
    pub(crate) yielding: bool,
    /// Whether each entry makes an event as it leaves the store.
    pub(crate) events: bool,
}

/// Writes new keys at full speed on each kind of runtime. What is stored must stay under twice what is
/// live, plus a second of writes. Both are taken at their peak, since a busy machine pauses the writers.
pub(crate) fn reclaiming_keeps_up<S: Store>(
    writers: Writers,
    fresh: impl AsyncFn() -> S,
    stored: impl AsyncFn(&S) -> usize,
) {
    for mut runtime in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        runtime.worker_threads(2).enable_all().build().unwrap().block_on(async {
            let store = fresh().await;
            let events = if writers.events { Events::on_startup() } else { Events::off() };
            let kv = Kv::new(TtlLayer::new(TTL).events(events).layer(store.clone()));
            let (began, by_ttl) = (Instant::now(), Arc::<Mutex<Vec<usize>>>::default());
            let spawn = |n| tokio::spawn(write(kv.clone(), n, writers, began, Arc::clone(&by_ttl)));
            let (tasks, mut most) = (Vec::from_iter((0..writers.count).map(spawn)), 0);
            while !tasks.iter().all(|task| task.is_finished()) {
                sleep(TTL).await;
                most = most.max(stored(&store).await);
            }
            try_join_all(tasks).await.unwrap();
            let by_ttl = by_ttl.lock().unwrap().clone();
            let peak =
                |ttls| by_ttl.windows(ttls).map(|run| run.iter().sum::<usize>()).max().unwrap_or(0);
            let bound = 2 * peak(1) + peak(10).max(ROUNDS_TO_NOTICE * writers.count);
            assert!(most <= bound, "{most} were stored, of {bound} allowed: {by_ttl:?}");
            kv.close().await.unwrap();
        });
    }
}

async fn write(kv: Kv, name: usize, how: Writers, began: Instant, by_ttl: Arc<Mutex<Vec<usize>>>) {
    for n in (0..).take_while(|&n| n < ROUNDS || began.elapsed() < RUN) {
        count_write(&mut by_ttl.lock().unwrap(), began);
        kv.set(format!("{name}/{n}"), "x").await.unwrap();
        if how.yielding {
            yield_now().await;
        }
    }
}

fn count_write(by_ttl: &mut Vec<usize>, began: Instant) {
    let now = began.elapsed().div_duration_f64(TTL) as usize;
    by_ttl.resize(now + 1, 0);
    by_ttl[now] += 1;
}

pub(crate) fn with_events(store: impl Store, events: Events) -> (Kv, ManualClock) {
    let clock = ManualClock::new(SystemTime::now());
    (Kv::new(TtlLayer::new(TTL).clock(clock.clone()).events(events).layer(store)), clock)
}

/// How many events the log of an indexed store holds.
pub(crate) async fn logged(store: &impl Store) -> u64 {
    let answer = send(store.clone(), Op::Log(Box::new(LogOp::Status))).await.unwrap();
    let Response::Log(reply) = answer else { panic!("the store has no log") };
    let LogReply::Status(status) = *reply else { panic!("the log gave no status") };
    status.size.events
}

/// A thousand events are never acknowledged. The healthy ones still arrive, and leave the log.
pub(crate) async fn failing_events_leave_the_log_flat(store: impl Store) -> Result<(), Error> {
    const FAILING: usize = 1000;
    let (kv, clock) = with_events(store.clone(), Events::on_startup());
    let mut member = kv.expirations().group("workers").await?;
    try_join_all((0..FAILING).map(|n| kv.set(format!("failing {n}"), "x"))).await?;
    for _ in 0..3 {
        clock.advance(TTL);
        try_join_all((0..20).map(|n| kv.set(format!("healthy {n}"), "x"))).await?;
        clock.advance(TTL);
        kv.sweep().await?;
        let (mut healthy, mut failed) = (0, 0);
        while healthy < 20 || failed < FAILING {
            let event = member.next().await.expect("the stream is open")?;
            if event.key().starts_with(b"healthy") {
                event.ack().await?;
                healthy += 1;
            } else {
                failed += 1;
            }
        }
        clock.advance(Duration::from_secs(600));
        let patience = tokio::time::Instant::now() + Duration::from_secs(30);
        while logged(&store).await != FAILING as u64 {
            assert!(tokio::time::Instant::now() < patience, "the log has not shrunk");
            sleep(TTL).await;
        }
    }
    Ok(())
}

/// They are well past the log's bytes. The member takes 20 ms of paused time for each.
pub(crate) async fn a_group_that_keeps_up_loses_no_large_value(
    store: impl Store,
) -> Result<(), Error> {
    let (kv, clock) = with_events(store, Events::on_startup());
    let (mut member, value) = (kv.expirations().group("workers").await?, vec![7; 2 << 20]);
    kv.set("0", Bytes::from(value.clone())).await?;
    try_join_all((1..200).map(|n| kv.copy("0", n.to_string()))).await?;
    clock.advance(TTL);
    kv.sweep().await?;
    for _ in 0..200 {
        advance(Duration::from_millis(20)).await;
        let event = member.next().await.expect("the stream is open")?;
        assert!(event.value().is_some_and(|expired| *expired == value));
        event.ack().await?;
    }
    Ok(())
}
