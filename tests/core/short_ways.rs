//! A change of one key in memory gives the engine's answers, whatever the store does meanwhile.

use futures_util::future::join;
use tower::Layer;
use tower_ttl::{
    Kv, TtlLayer,
    store::Memory,
    testing::{Faulty, ManualClock},
};

use crate::rig::{Checked, at, gets, idle, secs, sets, with_memorys_hints};

/// Two services on one `Memory`, of which the first goes through the faults.
async fn rig() -> (Kv, Kv, Faulty<Memory>, ManualClock) {
    let (clock, store) = (ManualClock::new(at(0)), Faulty::new(Memory::new()));
    let layer = TtlLayer::new(secs(60)).clock(clock.clone());
    let ours = Kv::new(layer.layer(with_memorys_hints(store.clone())));
    let other = Kv::new(layer.layer(store.get_ref().clone()));
    ours.sweep().await.unwrap();
    (ours, other, store, clock)
}

#[tokio::test(start_paused = true)]
async fn an_increment_that_loses_a_race_starts_over() -> Checked {
    let (ours, other, store, _) = rig().await;
    ours.increment("n", 1).await?;
    let held = store.hold(sets);
    let overtake = async {
        held.reached().await;
        let count = other.increment("n", 10).await;
        drop(held);
        count
    };
    let (late, early) = join(ours.increment("n", 1), overtake).await;
    assert_eq!((early?.value(), late?.value()), (11, 12));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_reply_is_lost_is_not_repeated() -> Checked {
    let (ours, other, store, _) = rig().await;
    ours.increment("n", 1).await?;
    let _lost = store.lose_reply(sets);
    assert!(ours.increment("n", 1).await.is_err());
    assert_eq!(other.require("n").await?, "2");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_store_that_answers_late_is_asked_again_under_the_lock() -> Checked {
    let (ours, _, store, _) = rig().await;
    ours.set("token", "v").await?;
    let held = store.hold(gets);
    let release = async {
        held.reached().await;
        drop(held);
    };
    assert_eq!(join(ours.take("token"), release).await.0?.unwrap(), "v");
    assert_eq!(ours.take("token").await?, None);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_read_gives_its_value_though_the_renewal_fails() -> Checked {
    let (ours, _, store, clock) = rig().await;
    ours.set("session", "v").ttl(idle(10)).await?;
    clock.advance(secs(5));
    let _outage = store.fail(sets);
    assert_eq!(ours.require("session").await?, "v");
    assert_eq!(ours.ttl("session").await?.unwrap().left(), Some(secs(5)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_new_deadline_does_not_copy_the_payload() -> Checked {
    let (_, kv, _, clock) = rig().await;
    kv.set("session", vec![7; 10_000]).ttl(idle(10)).await?;
    let first = kv.require("session").await?;
    clock.advance(secs(5));
    kv.require("session").await?;
    kv.expire("session", secs(30)).await?;
    assert_eq!(kv.require("session").await?.as_ptr(), first.as_ptr());
    Ok(())
}
