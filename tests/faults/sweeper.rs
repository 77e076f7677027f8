//! The background sweeper, on a store that stalls, fails or panics.

use std::time::{Duration, SystemTime};

use tokio::time::sleep;
use tower::Layer;
use tower_ttl::{
    Error, Kv, TtlLayer,
    protocol::{Op, Store},
    store::Memory,
    testing::{Faulty, ManualClock},
};

use crate::unruly::{Panic, panicking, runtime};

const SECOND: Duration = Duration::from_secs(1);

fn layer() -> (TtlLayer, ManualClock) {
    let clock = ManualClock::new(SystemTime::now());
    (TtlLayer::new(SECOND).clock(clock.clone()), clock)
}

fn listings(op: &Op) -> bool {
    matches!(op, Op::Keys { .. })
}

/// Writes a key, and gives the sweeper a few seconds after its deadline.
async fn write_and_outlive(store: impl Store) -> Result<Kv, Error> {
    let (layer, clock) = layer();
    let kv = Kv::new(layer.layer(store));
    kv.set("new", "x").await?;
    clock.advance(2 * SECOND);
    sleep(3 * SECOND).await;
    Ok(kv)
}

#[tokio::test(start_paused = true)]
async fn a_stalled_listing_holds_up_only_the_entries_from_before_the_start() -> Result<(), Error> {
    let memory = Memory::new();
    Kv::new(layer().0.layer(memory.clone())).set("old", "x").await?;
    let store = Faulty::new(memory.clone());
    let stall = store.hold(listings);
    let _kv = write_and_outlive(store).await?;
    assert_eq!((memory.len(), stall.hits()), (1, 1));
    drop(stall);
    sleep(SECOND).await;
    assert!(memory.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn it_outlives_a_listing_that_always_panics() -> Result<(), Error> {
    let memory = Memory::new();
    let _kv = write_and_outlive(panicking(memory.clone(), Panic::Call, listings)).await?;
    assert!(memory.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_key_that_waits_for_another_try_counts_as_a_record() -> Result<(), Error> {
    let ((layer, clock), store) = (layer(), Faulty::new(Memory::new()));
    let service = layer.layer(store.clone());
    Kv::new(service.clone()).set("a", "x").await?;
    let outage = store.fail(|_| true);
    clock.advance(SECOND);
    sleep(SECOND).await;
    assert_eq!(service.record_count(), 1);
    drop(outage);
    sleep(3 * SECOND).await;
    assert_eq!(service.record_count(), 0);
    Ok(())
}

#[test]
fn a_pass_that_its_runtime_cuts_off_is_finished_in_the_next() -> Result<(), Error> {
    let ((layer, clock), store) = (layer(), Faulty::new(Memory::new()));
    let kv = Kv::new(layer.layer(store.clone()));
    runtime().block_on(async {
        kv.set("a", "x").await?;
        sleep(SECOND).await;
        let stall = store.hold(|_| true);
        clock.advance(SECOND);
        stall.reached().await;
        Ok::<_, Error>(())
    })?;
    assert_eq!(store.get_ref().len(), 1);
    assert_eq!(runtime().block_on(kv.sweep())?, 1);
    Ok(())
}
