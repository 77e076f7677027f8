//! Futures that are dropped, or awaited late.

use tokio::time::Instant;
use tower_ttl::{Error, Request, protocol::Op};

use crate::rig::{Checked, Rig, about, at, gets, idle, secs, sets, settle};

#[tokio::test(start_paused = true)]
async fn a_write_dropped_before_the_store_is_called_changes_nothing() -> Checked {
    let rig = Rig::new().await;
    drop(rig.kv.set("never polled", "x"));
    let held = rig.store.hold(sets);
    let first = rig.start(Request::set("a", "first")).await;
    drop(rig.start(Request::set("a", "waiting")).await);
    drop(rig.start(Request::delete("a")).await);
    drop(held);
    first.await?;
    settle().await;
    assert_eq!(rig.kv.require("a").await?, "first");
    assert_eq!((rig.store.get_ref().len(), rig.records()), (1, 1));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_write_dropped_later_settles_and_is_recorded() -> Checked {
    let rig = Rig::new().await;
    let held = rig.store.hold(sets);
    drop(rig.start(Request::set("a", "x")).await);
    settle().await;
    drop(held);
    settle().await;
    assert_eq!(rig.records(), 1);
    assert_eq!(rig.kv.require("a").await?, "x");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_dropped_write_cannot_land_after_a_later_delete() -> Checked {
    let rig = Rig::new().await;
    let held = rig.store.hold(sets);
    drop(rig.start(Request::set("a", "x")).await);
    let delete = rig.start(Request::delete("a")).await;
    settle().await;
    drop(held);
    assert!(delete.await?.into_outcomes()?.committed()?);
    settle().await;
    assert_eq!((rig.store.get_ref().len(), rig.records()), (0, 0));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_move_that_is_dropped_half_way_is_finished() -> Checked {
    let rig = Rig::new().await;
    rig.kv.set("a", "x").await?;
    let held = rig.store.hold_reply(sets);
    drop(rig.start(Op::Move { from: "a".into(), to: "b".into() }).await);
    settle().await;
    drop(held);
    settle().await;
    assert!(!rig.kv.has("a").await? && rig.kv.has("b").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn writers_behind_a_stalled_write_give_up_and_nothing_else_waits() -> Checked {
    let rig = Rig::new().await;
    rig.kv.set("a", "old").await?;
    let held = rig.store.hold(|op| sets(op) && about("a")(op));
    let stalled = rig.start(Request::set("a", "stalled")).await;
    let began = Instant::now();
    assert_eq!(rig.kv.require("a").await?, "old");
    rig.kv.set("b", "x").await?;
    assert!(began.elapsed().is_zero());

    let (set, delete) = tokio::join!(rig.kv.set("a", "late"), rig.kv.delete("a"));
    assert!(matches!((set, delete), (Err(Error::Busy), Err(Error::Busy))));
    assert!(began.elapsed() < secs(11));
    drop(held);
    stalled.await?;
    assert_eq!(rig.kv.take("a").await?.unwrap(), "stalled");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn futures_may_be_awaited_in_reverse_order() -> Checked {
    let rig = Rig::new().await;
    let held = rig.store.hold(sets);
    let mut writes = Vec::new();
    for n in 0..8 {
        writes.push(rig.start(Request::set("a", n.to_string())).await);
    }
    drop(held);
    for write in writes.into_iter().rev() {
        write.await?;
    }
    assert_eq!(rig.kv.require("a").await?, "7");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_slow_read_of_an_idle_value_neither_revives_nor_overwrites() -> Checked {
    for newer in [None, Some("newer")] {
        let rig = Rig::new().await;
        rig.kv.set("a", "old").ttl(idle(10)).await?;
        rig.clock.set(at(5));
        let held = rig.store.hold_reply(gets);
        let read = rig.start(Request::get("a")).await;
        drop(held);
        match newer {
            Some(value) => rig.kv.set("a", value).await?,
            None => assert!(rig.kv.delete("a").await?),
        }
        read.await?;
        assert_eq!(rig.kv.get("a").await?, newer.map(Into::into));
    }
    Ok(())
}
