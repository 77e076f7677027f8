//! Events on plain stores, beyond the conformance suite.

#[path = "../support/event_log.rs"]
mod log;
#[path = "../support/events.rs"]
pub(crate) mod reading;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use tokio::time::Instant;
use tower::Layer;
use tower_ttl::{
    Error, Events, Expiry, Kv, TtlLayer,
    store::{Fanout, Memory, WhenFull},
    testing::{Faulty, ManualClock},
};

use self::{
    log::{Watched, cases},
    reading::{expect, poll},
};
use crate::rig::{Checked, about, at, deletes, gets, millis, secs, sets, settle};

cases!(#[tokio::test(start_paused = true)] memory = Memory::new() => memory);

#[tokio::test(start_paused = true)]
async fn the_error_for_events_that_are_off_says_how_to_turn_them_on() {
    let error = Watched::new(Memory::new(), Events::off()).kv.expirations().await.unwrap_err();
    assert!(error.to_string().contains("Events::on_startup()"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn events_on_demand_cost_no_read_until_the_first_ttl() -> Checked {
    let store = Faulty::new(Memory::new());
    let (rig, reads) = (Watched::new(store.clone(), Events::on_demand()), store.count(gets));
    settle().await;
    rig.kv.set("a", "x").ttl(Expiry::Never).await?;
    assert_eq!(reads.hits(), 0);
    rig.kv.set("a", "x").await?;
    assert_eq!(reads.hits(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_eviction_makes_an_event_only_after_the_deadline() -> Checked {
    for (seconds, expected) in [(0, 0), (1, 1)] {
        let memory = Memory::bounded(20_000, WhenFull::Evict);
        let rig = Watched::new(memory.clone(), Events::on_startup().shadow_copies(false));
        let mut events = rig.listen().await;
        settle().await;
        rig.kv.set("victim", vec![0; 4000]).await?;
        rig.clock.advance(secs(seconds));
        for filler in 0..200 {
            let key = format!("filler {filler}");
            rig.kv.set(&key, vec![0; 4000]).ttl(Expiry::Never).await?;
            rig.kv.get(&key).await?;
        }
        assert!(!Kv::new(memory).has("victim").await?);
        rig.lapse(&["last"]).await;
        expect(&mut events, &["victim", "last"][1 - expected..]).await;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_entry_makes_one_event_however_often_its_delete_fails() -> Checked {
    let store = Faulty::new(Memory::new());
    let rig = Watched::new(store.clone(), Events::on_startup());
    let mut events = rig.listen().await;
    for lose_reply in [false, true] {
        rig.kv.set("a", "x").await?;
        let outage = if lose_reply { store.lose_reply(deletes) } else { store.fail(deletes) };
        rig.clock.advance(secs(1));
        assert_eq!(rig.kv.get("a").await?, None);
        tokio::time::sleep(secs(10)).await;
        assert!(outage.hits() > usize::from(!lose_reply));
        drop(outage);
        rig.lapse(&["last"]).await;
        expect(&mut events, &["a=x", "last=x"]).await;
        assert!(store.get_ref().is_empty());
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_copy_in_a_front_tier_makes_no_event() -> Checked {
    let (clock, copies) = (ManualClock::new(at(0)), Memory::new());
    let layer = TtlLayer::new(secs(60)).clock(clock.clone()).events(Events::on_startup());
    let front = layer.clone().max_ttl(secs(1)).layer(copies.clone());
    let tiers = Fanout::new().target("front", front).target("back", Memory::new());
    let kv = Kv::new(layer.layer(tiers));
    let mut events = kv.expirations().await?;
    kv.set("long", "x").await?;
    kv.set("short", "x").ttl(secs(30)).await?;
    clock.set(at(1));
    tokio::time::sleep(secs(1)).await;
    assert!(copies.is_empty());
    clock.set(at(30));
    expect(&mut events, &["short=x"]).await;
    clock.set(at(60));
    expect(&mut events, &["long=x"]).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn what_lapsed_before_the_service_started_makes_its_event() -> Result<(), Error> {
    let memory = Memory::new();
    Watched::new(memory.clone(), Events::off()).kv.set("a", "x").await?;
    let rig = Watched::at(memory, Events::on_startup(), 60);
    expect(&mut rig.listen().await, &["a=x"]).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stream_gives_what_is_left_and_ends_when_its_service_is_dropped() {
    let rig = Watched::new(Memory::new(), Events::on_startup());
    let mut events = rig.listen().await;
    rig.lapse(&["a"]).await;
    drop(rig);
    expect(&mut events, &["a=x"]).await;
    assert!(poll(&mut events).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_passes_during_a_move_still_makes_its_event() -> Checked {
    let store = Faulty::new(Memory::new());
    let rig = Watched::new(store.clone(), Events::on_startup());
    let mut events = rig.listen().await;
    rig.kv.set("a", "x").await?;
    let held = store.hold(|op| sets(op) && about("b")(op));
    let lapse = async {
        held.reached().await;
        rig.clock.advance(secs(1));
        drop(held);
    };
    tokio::join!(rig.kv.rename("a", "b"), lapse).0?;
    rig.kv.sweep().await?;
    expect(&mut events, &["b=x"]).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_passes_while_it_is_being_kept_still_makes_its_event() -> Checked {
    // Each look at the clock moves it, so the deadline falls between any two steps in turn.
    for ttl in 1..12 {
        let (clock, ticks) = (ManualClock::new(at(0)), Arc::new(AtomicBool::new(false)));
        let (time, ticking) = (clock.clone(), Arc::clone(&ticks));
        let layer = TtlLayer::new(secs(60)).events(Events::on_startup()).clock(move || {
            time.advance(secs(ticking.load(Ordering::Relaxed).into()));
            time.now()
        });
        let kv = Kv::new(layer.layer(Memory::new()));
        let mut events = kv.expirations().await?;
        kv.set("a", "x").ttl(secs(ttl)).await?;
        ticks.store(true, Ordering::Relaxed);
        kv.expire("a", Expiry::Keep).await?;
        clock.set(at(60));
        kv.sweep().await?;
        expect(&mut events, &["a=x"]).await;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_starts_events_that_are_on_demand_and_hears_within_milliseconds() -> Checked {
    let memory = Memory::new();
    Watched::new(memory.clone(), Events::off()).kv.set("a", "x").await?;
    let rig = Watched::new(memory, Events::on_demand());
    settle().await;
    let mut events = rig.listen().await;
    settle().await;
    rig.clock.advance(secs(1));
    let due = Instant::now();
    expect(&mut events, &["a=x"]).await;
    assert!(due.elapsed() <= millis(10), "{:?}", due.elapsed());
    Ok(())
}
