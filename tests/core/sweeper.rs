//! The background sweeper. No test here counts on `sweep`.

use futures_util::TryStreamExt;
use tokio::{runtime::Handle, time::sleep};
use tower::{Layer, ServiceExt};
use tower_ttl::{
    Error, Expiry, Kv, Response, TtlLayer,
    protocol::{Listing, Op},
    store::Memory,
    testing::Faulty,
};

use crate::rig::{Checked, Rig, Tiers, about, any, at, deletes, gets, millis, secs, settle};

fn running_tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}

#[tokio::test(start_paused = true)]
async fn expired_entries_go_unread_within_a_second_of_a_jump() -> Checked {
    let rig = Rig::new().await;
    for n in 0..1000 {
        rig.kv.set(n.to_string(), "x").await?;
    }
    rig.kv.set("0", "newer").ttl(Expiry::Never).await?;
    sleep(secs(1)).await;
    assert_eq!(rig.store.get_ref().len(), 1000);
    rig.clock.set(at(1_000_000));
    sleep(secs(1)).await;
    assert_eq!((rig.store.get_ref().len(), rig.records()), (1, 0));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn entries_from_before_a_restart_go_though_no_request_is_made() -> Checked {
    let Rig { kv, store, clock, .. } = Rig::new().await;
    kv.set("due while down", "x").ttl(secs(10)).await?;
    kv.set("due later", "x").ttl(secs(20)).await?;
    kv.close().await?;
    clock.set(at(10));
    let outage = store.fail(any);
    let _restarted = TtlLayer::new(Expiry::Never).clock(clock.clone()).layer(store.clone());
    settle().await;
    drop(outage);
    for (seconds, stored) in [(10, 1), (20, 0)] {
        clock.set(at(seconds));
        sleep(secs(1)).await;
        assert_eq!(store.get_ref().len(), stored);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn it_backs_off_while_the_store_fails_and_then_catches_up() -> Checked {
    let rig = Rig::new().await;
    rig.kv.set("a", "x").await?;
    let outage = rig.store.fail(gets);
    rig.clock.set(at(60));
    sleep(secs(60)).await;
    // With no back-off it would have tried 300 times.
    assert!((10..40).contains(&outage.hits()), "{} tries", outage.hits());
    drop(outage);
    sleep(secs(3)).await;
    assert!(rig.store.get_ref().is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn it_comes_back_sooner_only_while_much_is_due() -> Checked {
    let rig = Rig::new().await;
    for (count, ttl) in [(300, 1), (1, 2), (1, 3)] {
        for n in 0..count {
            rig.kv.set(format!("{ttl}/{n}"), "x").ttl(secs(ttl)).await?;
        }
    }
    for (seconds, wait, stored) in [(1, 205, 2), (2, 50, 1), (3, 50, 1), (3, 200, 0)] {
        rig.clock.set(at(seconds));
        sleep(millis(wait)).await;
        assert_eq!(rig.store.get_ref().len(), stored, "after {seconds} s");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_key_that_stalls_does_not_keep_the_others() -> Checked {
    let rig = Rig::new().await;
    rig.kv.set("stuck", "x").ttl(secs(1)).await?;
    rig.kv.set("other", "x").ttl(secs(2)).await?;
    let _stall = rig.store.hold(|op| deletes(op) && about("stuck")(op));
    for seconds in [1, 2] {
        rig.clock.set(at(seconds));
        sleep(secs(2)).await;
    }
    assert!(rig.raw.has("stuck").await? && !rig.raw.has("other").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_call_of_sweep_that_stalls_does_not_stop_it() -> Checked {
    let rig = Rig::new().await;
    rig.kv.set("stuck", "x").ttl(secs(1)).await?;
    rig.kv.set("other", "x").ttl(secs(2)).await?;
    let stall = rig.store.hold(about("stuck"));
    rig.clock.set(at(1));
    let _stalled = rig.start(Op::Sweep).await;
    stall.reached().await;
    rig.clock.set(at(2));
    sleep(secs(2)).await;
    assert!(!rig.raw.has("other").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn it_ends_on_close_and_later_calls_fail() -> Checked {
    let rig = Rig::new().await;
    assert_eq!(running_tasks(), 1);
    rig.kv.close().await?;
    rig.kv.close().await?;
    assert!(matches!(rig.kv.get("a").await, Err(Error::Closed)));
    settle().await;
    assert_eq!(running_tasks(), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn it_ends_on_close_even_if_the_store_has_never_answered() {
    let store = Faulty::new(Memory::new());
    let _outage = store.fail(|op| matches!(op, Op::Hello(_)));
    let kv = Kv::new(TtlLayer::new(secs(60)).layer(store));
    assert!(matches!(kv.close().await, Err(Error::Store(_))));
    settle().await;
    assert_eq!(running_tasks(), 0);
    assert!(matches!(kv.get("a").await, Err(Error::Closed)));
}

#[tokio::test(start_paused = true)]
async fn it_ends_when_the_last_clone_is_dropped() -> Checked {
    let Rig { kv, service, .. } = Rig::new().await;
    kv.set("a", "x").await?;
    drop(service);
    settle().await;
    assert_eq!(running_tasks(), 1);
    drop(kv);
    settle().await;
    assert_eq!(running_tasks(), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn those_of_a_fanouts_targets_work_and_end_with_its_service() -> Checked {
    let Tiers { kv, front, back, clock, .. } = Tiers::new().await;
    let (front_store, back_store) = (front.store, back.store);
    drop((front.kv, back.kv));
    kv.set("a", "x").await?;
    clock.set(at(60));
    sleep(secs(1)).await;
    assert!(front_store.get_ref().is_empty() && back_store.get_ref().is_empty());
    drop(kv);
    settle().await;
    assert_eq!(running_tasks(), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn it_ends_with_the_last_clone_even_while_the_store_keeps_it_waiting() {
    for stalled in ["hello", "keys"] {
        let store = Faulty::new(Memory::new());
        let stall = store.hold(move |op| op.name() == stalled);
        let service = TtlLayer::new(secs(60)).layer(store);
        stall.reached().await;
        drop(service);
        sleep(secs(1)).await;
        assert_eq!(running_tasks(), 0, "{stalled}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_entries_of_a_service_that_has_ended_go_within_a_minute_and_five_seconds() -> Checked {
    // A listing that has no deadlines makes the sweeper read each key.
    for with_deadlines in [true, false] {
        let memory = Memory::new();
        let rig = Rig::over(memory.clone().map_response(move |answer| match answer {
            Response::Keys(keys) if !with_deadlines => {
                Response::Keys(Listing::new(keys.map_ok(|listed| listed.key.into())))
            }
            answer => answer,
        }))
        .await;
        let other = Kv::new(TtlLayer::new(secs(10)).clock(rig.clock.clone()).layer(memory.clone()));
        other.set("overdue", "x").await?;
        other.set("just due", "x").ttl(secs(11)).await?;
        other.set("permanent", "x").ttl(Expiry::Never).await?;
        drop(other);
        // An entry that has only just expired is left to its own service, which has its subscribers.
        for (seconds, stored) in [(15, 2), (16, 1)] {
            rig.clock.set(at(seconds));
            sleep(secs(61)).await;
            assert_eq!((memory.len(), rig.records()), (stored, 0));
        }
    }
    Ok(())
}
