//! `testing::TokioClock`.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use tokio::time::sleep;
use tower_ttl::{
    Error, Events,
    protocol::Op,
    store::{Fanout, Memory},
    testing::{Faulty, TokioClock},
};

use crate::paused_time::{MINUTE, MONTH, events_follow_the_time, on_tokio_time};

const MILLI: Duration = Duration::from_millis(1);

#[tokio::test(start_paused = true)]
async fn entries_expire_and_are_reclaimed_as_the_test_sleeps() -> Result<(), Error> {
    for events in [Events::off(), Events::on_startup()] {
        let memory = Memory::new();
        let (kv, clock_reads) = on_tokio_time(memory.clone(), events);
        kv.set("short", "x").await?;
        kv.set("long", "x").ttl(MONTH).await?;
        sleep(MINUTE - MILLI).await;
        assert!(kv.has("short").await?);
        sleep(MILLI).await;
        assert!(!kv.has("short").await?);
        sleep(MONTH - 2 * MINUTE).await;
        assert_eq!(memory.len(), 1);
        sleep(MINUTE + 250 * MILLI).await;
        assert!(memory.is_empty());
        assert!(clock_reads.load(Relaxed) < 2000, "{clock_reads:?}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn events_come_on_time_on_a_plain_store_and_through_tiers() -> Result<(), Error> {
    events_follow_the_time(Memory::new()).await?;
    let tiers = Fanout::new().target("front", Memory::new()).target("back", Memory::new());
    events_follow_the_time(tiers).await
}

#[tokio::test(start_paused = true)]
async fn a_write_that_lands_while_the_sweeper_sleeps_is_reclaimed() -> Result<(), Error> {
    let store = Faulty::new(Memory::new());
    let (kv, _) = on_tokio_time(store.clone(), Events::off());
    let slow = store.hold(|op| matches!(op, Op::Set { .. }));
    let release = async {
        sleep(MINUTE / 2).await;
        drop(slow);
    };
    tokio::join!(kv.set("key", "x"), release).0?;
    sleep(MINUTE).await;
    assert!(store.get_ref().is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn another_thread_sees_the_paused_time() {
    let clock = TokioClock::new();
    let before = clock.now();
    sleep(MONTH).await;
    assert_eq!(std::thread::spawn(move || clock.now()).join().unwrap(), before + MONTH);
}
