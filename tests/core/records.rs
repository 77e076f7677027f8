//! When records change, and what follows an unknown outcome.

use tower::ServiceExt;
use tower_ttl::{Error, Expiry, Key, Request, protocol::Op, store::Memory};

use crate::rig::{Checked, Rig, at, deletes, idle, left, secs, sets, settle};

/// Holds "a", which is due after 10 seconds, and "b", which is due after 20.
async fn with_two_keys() -> Result<Rig, Error> {
    let rig = Rig::new().await;
    rig.kv.set("a", "first").ttl(secs(10)).await?;
    rig.kv.set("b", "second").ttl(secs(20)).await?;
    Ok(rig)
}

/// How many keys come due after 10, 20 and 30 seconds. No record may be left after that.
async fn schedule(rig: &Rig) -> Result<[usize; 3], Error> {
    let due = [rig.due_at(10).await?, rig.due_at(20).await?, rig.due_at(30).await?];
    assert_eq!(rig.records(), 0);
    Ok(due)
}

#[tokio::test(start_paused = true)]
async fn a_set_gives_the_record_its_expiry_or_removes_it() -> Checked {
    let rig = with_two_keys().await?;
    rig.kv.set("a", "x").ttl(secs(30)).await?;
    rig.kv.set("b", "x").ttl(Expiry::Never).await?;
    assert_eq!(schedule(&rig).await?, [0, 0, 1]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_record_changes_only_once_the_outcome_is_known() -> Checked {
    let rig = Rig::new().await;
    let held = rig.store.hold_reply(sets);
    let write = rig.start(Request::set("a", "x")).await;
    assert_eq!((held.hits(), rig.records()), (1, 0));
    drop(held);
    write.await?;
    assert_eq!(rig.records(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_failed_set_keeps_the_record_and_queues_a_check() -> Checked {
    let rig = with_two_keys().await?;
    let _outage = rig.store.fail(sets);
    assert!(rig.kv.set("a", "x").ttl(secs(30)).await.is_err());
    assert!(rig.kv.set("b", "x").ttl(Expiry::Never).await.is_err());
    assert_eq!(rig.records(), 3);
    assert_eq!(schedule(&rig).await?, [1, 1, 1]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn what_a_write_with_a_lost_reply_stored_is_reclaimed_on_time() -> Checked {
    let rig = with_two_keys().await?;
    let _lossy = rig.store.lose_reply(sets);
    for (key, ttl) in [("a", 30), ("b", 5), ("new", 5)] {
        assert!(rig.kv.set(key, "x").ttl(secs(ttl)).await.is_err());
    }
    for (seconds, stored) in [(4, 3), (5, 1), (29, 1), (30, 0)] {
        rig.due_at(seconds).await?;
        assert_eq!(rig.store.get_ref().len(), stored, "after {seconds} s");
    }
    assert_eq!(rig.records(), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_copy_gives_the_destination_the_record_of_its_source() -> Checked {
    let rig = with_two_keys().await?;
    rig.kv.copy("a", "b").await?;
    assert_eq!(schedule(&rig).await?, [2, 0, 0]);

    let rig = with_two_keys().await?;
    rig.kv.set("permanent", "x").ttl(Expiry::Never).await?;
    rig.kv.copy("permanent", "b").await?;
    assert_eq!(schedule(&rig).await?, [1, 0, 0]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_move_also_removes_the_record_of_its_source() -> Checked {
    let rig = with_two_keys().await?;
    rig.kv.rename("b", "a").await?;
    assert_eq!(schedule(&rig).await?, [0, 1, 0]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_failed_copy_or_move_keeps_both_records() -> Checked {
    let rig = with_two_keys().await?;
    let _outage = rig.store.fail(sets);
    assert!(rig.kv.copy("b", "a").await.is_err());
    assert!(rig.kv.rename("b", "a").await.is_err());
    // Both failed writes are rechecked at the source's deadline: the copy's, and the move's claim.
    assert_eq!(schedule(&rig).await?, [1, 3, 0]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_copy_carries_over_a_set_that_got_in_first() -> Checked {
    let rig = with_two_keys().await?;
    let held = rig.store.hold(sets);
    let _set = rig.start(Request::set("a", "newer").ttl(secs(30))).await;
    let copy = rig.start(Op::Copy { from: "a".into(), to: "b".into() }).await;
    drop(held);
    copy.await?;
    assert_eq!(rig.kv.require("b").await?, "newer");
    assert_eq!(left(&rig.kv, "b").await?, Some(secs(30)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_delete_removes_the_record_even_if_the_key_is_not_found() -> Checked {
    let rig = with_two_keys().await?;
    rig.raw.delete("b").await?;
    assert!(rig.kv.delete("a").await?);
    assert!(!rig.kv.delete("b").await?);
    assert_eq!(rig.records(), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_failed_delete_or_clear_keeps_the_records() -> Checked {
    let rig = with_two_keys().await?;
    let outage = rig.store.fail(deletes);
    assert!(rig.kv.delete("a").await.is_err());
    assert!(rig.kv.clear().await.is_err());
    drop(outage);
    assert_eq!(schedule(&rig).await?, [1, 1, 0]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_clear_removes_all_records_but_those_of_writes_that_overlap_it() -> Checked {
    let rig = with_two_keys().await?;
    let held = rig.store.hold_reply(deletes);
    let clear = rig.start(Op::Clear { prefix: Key::default() }).await;
    settle().await;
    rig.kv.set("c", "x").ttl(secs(30)).await?;
    drop(held);
    clear.await?;
    assert_eq!(schedule(&rig).await?, [0, 0, 1]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn so_does_a_clear_on_a_store_that_cannot_list() -> Checked {
    let unlisted = Memory::new().map_request(|request: Request| match request.op {
        // `Memory` does not know this operation.
        Op::Keys { .. } => Op::Sweep.into(),
        _ => request,
    });
    let rig = Rig::over(unlisted).await;
    rig.kv.set("before", "x").await?;
    let held = rig.store.hold_reply(|op| matches!(op, Op::Clear { .. }));
    let clear = rig.start(Op::Clear { prefix: Key::default() }).await;
    held.reached().await;
    rig.kv.set("during", "x").await?;
    drop(held);
    clear.await?;
    rig.kv.sweep().await?;
    assert_eq!(rig.records(), 1);
    rig.due_at(60).await?;
    assert!(!rig.raw.has("during").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn overwrites_and_renewals_leave_one_record() -> Checked {
    let rig = Rig::new().await;
    for second in (0..1000).step_by(2) {
        rig.kv.set("a", "x").ttl(idle(2000 - second)).await?;
        rig.clock.set(at(second + 1));
        rig.kv.require("a").await?;
    }
    assert_eq!(rig.records(), 1);
    Ok(())
}
