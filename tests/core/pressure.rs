//! `Memory` and the event logs under load.

#[path = "../support/pressure.rs"]
mod shared;

use std::{collections::BTreeSet, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, future::try_join_all};
use tokio::{
    task::yield_now,
    time::{Instant, advance, sleep, timeout},
};
use tower::{Layer, ServiceExt, service_fn};
use tower_ttl::{
    Error, Events, Expiry, Kv, Request, TtlLayer,
    protocol::{LogOp, Op, Store},
    store::Memory,
    testing::{Faulty, TokioClock},
};

use self::shared::{Writers, with_events};
use crate::{
    indexed_store::indexed_store,
    rig::{Checked, gets, millis, secs, settle},
};

fn keeps_up(writers: Writers) {
    let stored = async |memory: &Memory| memory.len();
    shared::reclaiming_keeps_up(writers, async || Memory::new(), stored);
}

/// `Memory` keeps it without a copy, so `is_unique` tells when the store and the log have let it go.
fn large() -> Bytes {
    vec![0; 512 << 10].into()
}

fn stores_a_value(op: &Op) -> bool {
    matches!(op, Op::Commit(commit) if !commit.puts.is_empty())
}

fn slow(store: impl Store, delay: Duration, is_slow: fn(&Op) -> bool) -> impl Store {
    service_fn(move |request: Request| {
        let store = store.clone();
        async move {
            if is_slow(&request.op) {
                sleep(delay).await;
            }
            store.oneshot(request).await
        }
    })
}

#[test]
fn reclaiming_keeps_up_with_two_thousand_writers() {
    keeps_up(Writers { count: 2000, yielding: true, events: false });
}

#[test]
fn events_keep_up_with_two_thousand_writers() {
    keeps_up(Writers { count: 2000, yielding: true, events: true });
}

/// With full turns, they would make over 60,000 writes before the sweeper has its own.
#[tokio::test(start_paused = true)]
async fn writers_that_never_yield_make_way_for_a_sweeper_that_is_due() -> Checked {
    let memory = Memory::new();
    let (kv, clock) = with_events(memory.clone(), Events::off());
    kv.set("due", "x").await?;
    settle().await;
    clock.advance(secs(1));
    for writer in 0..2000 {
        let (kv, memory) = (kv.clone(), Kv::new(memory.clone()));
        tokio::spawn(async move {
            for n in 0.. {
                if !memory.has("due").await.unwrap() {
                    break;
                }
                kv.set(format!("{writer}/{n}"), "x").await.unwrap();
            }
        });
    }
    advance(secs(1)).await;
    while Kv::new(memory.clone()).has("due").await? {
        yield_now().await;
    }
    assert!(memory.len() < 10_000, "{} writes came first", memory.len());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_sweep_that_is_behind_overlaps_its_commits_and_reports_each_entry_once() -> Checked {
    const ENTRIES: usize = 20 * 256;
    let store = indexed_store(None);
    let slow_to_reclaim = slow(store.clone(), millis(100), |op| match op {
        Op::Commit(commit) => !commit.deletes.is_empty(),
        Op::Log(op) => matches!(**op, LogOp::Read { .. }),
        _ => false,
    });
    let (kv, clock) = with_events(slow_to_reclaim, Events::on_startup());
    let events = kv.expirations().await?;
    for key in 0..ENTRIES {
        kv.set(key.to_string(), "x").await?;
    }
    clock.advance(secs(1));
    let began = Instant::now();
    assert_eq!(kv.sweep().await?, ENTRIES as u64);
    assert!(began.elapsed() < secs(1), "one commit after another takes two seconds");
    assert_eq!(Kv::new(store.clone()).keys("").await?.count().await, 0);
    assert_eq!(shared::logged(&store).await, ENTRIES as u64);
    let keys = events.take(ENTRIES).map(|event| event.unwrap().key().to_vec());
    assert_eq!(keys.collect::<BTreeSet<_>>().await.len(), ENTRIES);
    assert!(began.elapsed() < secs(2), "the subscriber reads no faster than one task sweeps");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_long_trim_of_the_log_holds_up_no_event() -> Checked {
    let store = Faulty::new(indexed_store(None));
    let (kv, clock) = with_events(store.clone(), Events::on_startup());
    let mut events = kv.expirations().await?;
    let _trims = store.hold(|op| matches!(op, Op::Log(op) if matches!(**op, LogOp::Trim(_))));
    for key in ["first", "during the trim"] {
        kv.set(key, "x").await?;
        clock.advance(secs(1));
        let event = timeout(secs(1), events.next()).await.expect("it is on time").unwrap()?;
        assert_eq!(event.key(), key);
        sleep(secs(3)).await;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn only_so_many_abandoned_writes_are_kept_and_reads_and_sweeps_go_on() -> Checked {
    let store = Faulty::new(indexed_store(None));
    let (kv, clock) = with_events(store.clone(), Events::off());
    kv.set("due", "x").await?;
    kv.set("lasting", "x").ttl(secs(60)).await?;
    let stall = store.hold(stores_a_value);
    let value = Bytes::from(vec![b'x'; 1 << 20]);
    for key in 0..200 {
        let set = kv.set(key.to_string(), value.clone()).ttl(secs(60));
        assert!(timeout(millis(100), set).await.is_err());
    }
    assert!(matches!(kv.set("patient", value.clone()).await, Err(Error::Overloaded)));
    assert!(kv.has("lasting").await?);
    clock.advance(secs(1));
    assert_eq!(kv.sweep().await?, 1);

    drop(stall);
    settle().await;
    assert_eq!(kv.keys("").await?.count().await, 1 + 63);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_burst_past_the_bound_waits_for_a_slow_store_and_one_key_takes_no_room() -> Checked {
    let store = slow(indexed_store(None), secs(4), stores_a_value);
    let ((kv, _clock), value) = (with_events(store, Events::off()), Bytes::from(vec![7; 16 << 20]));
    try_join_all((0..40).map(|key| kv.set(key.to_string(), value.clone()))).await?;

    let on_one_key = try_join_all((0..10).map(|_| kv.set("busy", value.clone())));
    let (on_one_key, other) =
        tokio::join!(biased; on_one_key, timeout(secs(5), kv.set("other", "x")));
    on_one_key.and(other.expect("it has room at once"))?;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn renewals_pass_a_queue_of_writes_and_a_ttl_counts_from_the_end_of_that_queue() -> Checked {
    let store = slow(indexed_store(None), secs(4), stores_a_value);
    let kv = Kv::new(TtlLayer::new(secs(600)).clock(TokioClock::new()).layer(store));
    kv.set("lease", "x").await?;
    kv.set("idle", "x").ttl(Expiry::Idle { idle: secs(60), max: None }).await?;
    let value = Bytes::from(vec![7; 16 << 20]);
    let burst = try_join_all((0..40).map(|key| kv.set(key.to_string(), value.clone())));
    let others = async {
        assert!(timeout(secs(5), kv.expire("lease", secs(600))).await.expect("it passes")?);
        timeout(secs(5), kv.require("idle")).await.expect("it passes")?;
        kv.set("brief", "x").ttl(secs(10)).await?;
        kv.has("brief").await
    };
    assert!(tokio::try_join!(biased; burst, others)?.1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_write_that_only_replaces_a_value_does_not_wait_for_the_sweeper() -> Checked {
    let store = slow(Memory::new(), secs(1) / 2, |op| matches!(op, Op::DeleteDue(_)));
    let (kv, clock) = with_events(store, Events::off());
    kv.set("claim", "x").ttl(secs(600)).await?;
    try_join_all((0..20 * 256).map(|key| kv.set(key.to_string(), "x"))).await?;
    clock.advance(secs(1));
    sleep(secs(1)).await;
    let flood = try_join_all((0..2000).map(|key| kv.set(format!("+{key}"), "x")));
    let renew = async {
        sleep(millis(1)).await;
        assert!(timeout(secs(1), kv.set("new", "x").if_absent()).await.is_err());
        timeout(millis(1), kv.set("claim", "y").if_equals("x")).await.expect("it passes")
    };
    assert!(tokio::try_join!(flood, renew)?.1);
    Ok(())
}

#[test]
fn reclaiming_keeps_up_with_a_writer_that_never_yields() {
    keeps_up(Writers { count: 1, yielding: false, events: false });
}

#[tokio::test(start_paused = true)]
async fn failing_events_leave_the_log_flat() -> Checked {
    shared::failing_events_leave_the_log_flat(indexed_store(None)).await
}

#[tokio::test(start_paused = true)]
async fn a_group_that_keeps_up_loses_no_large_value() -> Checked {
    shared::a_group_that_keeps_up_loses_no_large_value(Memory::new()).await
}

#[tokio::test(start_paused = true)]
async fn slow_events_that_always_fail_get_a_tenth_of_a_members_time() -> Checked {
    let (kv, clock) = with_events(Memory::new(), Events::on_startup());
    let mut member = kv.expirations().group("workers").lease(secs(1)).await?;
    for (name, count) in [("failing", 7), ("healthy", 1400)] {
        for n in 0..count {
            kv.set(format!("{name} {n}"), "x").await?;
        }
        clock.advance(secs(1));
        kv.sweep().await?;
    }
    let (began, mut healthy) = (Instant::now(), 0);
    while healthy < 1400 {
        let event = member.next().await.expect("the stream is open")?;
        let fails = event.key().starts_with(b"failing");
        let work = if fails { secs(5) } else { millis(100) };
        clock.advance(work);
        sleep(work).await;
        if !fails {
            event.ack().await?;
            healthy += 1;
        }
        // The healthy events take 140 s, and the first tries of the others 35 s.
        assert!(began.elapsed() < secs(200), "only {healthy} got through");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_event_that_is_not_acknowledged_keeps_only_its_own_value_in_memory() -> Checked {
    let (kv, clock) = with_events(Memory::new(), Events::on_startup());
    let mut member = kv.expirations().group("workers").await?;
    let values = [(); 10].map(|()| large());
    for (n, value) in values.iter().enumerate() {
        kv.set(n.to_string(), value.clone()).await?;
        clock.advance(secs(1));
        let event = member.next().await.expect("the stream is open")?;
        if n > 0 {
            event.ack().await?;
        }
    }
    clock.advance(secs(2));
    sleep(secs(2)).await;
    assert!(!values[0].is_unique() && values[1..].iter().all(Bytes::is_unique));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_key_outside_the_chosen_prefixes_is_neither_read_nor_copied() -> Checked {
    let store = Faulty::new(Memory::new());
    let (kv, clock) = with_events(store.clone(), Events::on_startup().only(["hold:"]));
    drop(kv.expirations().group("absent").await?);
    settle().await;
    let (reads, session, hold) = (store.count(gets), large(), large());
    kv.set("session:1", session.clone()).await?;
    clock.advance(secs(1));
    assert_eq!((kv.sweep().await?, reads.hits()), (1, 0));
    kv.set("hold:1", hold.clone()).await?;
    clock.advance(secs(1));
    kv.sweep().await?;
    assert!(session.is_unique() && !hold.is_unique());
    Ok(())
}
