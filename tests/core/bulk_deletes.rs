//! Sweeping a store that removes many due entries in one call.

use tokio::time::sleep;
use tower::Layer;
use tower_ttl::{
    Expiry, Kv, TtlLayer,
    protocol::Op,
    store::{Memory, WhenFull},
};

use crate::rig::{Checked, Rig, at, body, deletes, gets, idle, secs};

fn bulk_deletes(op: &Op) -> bool {
    matches!(op, Op::DeleteDue(_))
}

#[tokio::test(start_paused = true)]
async fn a_sweep_takes_a_call_for_each_batch_and_none_for_each_key() -> Checked {
    for memory in [Memory::new(), Memory::bounded(1 << 20, WhenFull::Evict)] {
        let rig = Rig::in_bulk(memory).await;
        for n in 0..1000 {
            let expiry = if n % 2 == 0 { idle(60) } else { secs(60).into() };
            rig.kv.set(n.to_string(), "x").ttl(expiry).await?;
        }
        rig.kv.set("later", "x").ttl(secs(61)).await?;
        rig.clock.set(at(60));
        let (batches, singles) =
            (rig.store.count(bulk_deletes), rig.store.count(|op| gets(op) || deletes(op)));
        assert_eq!(rig.kv.sweep().await?, 1000);
        assert_eq!((batches.hits(), singles.hits()), (4, 0));
        assert_eq!((rig.store.get_ref().len(), rig.records()), (1, 1));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_value_that_another_service_wrote_since_stays_and_is_reclaimed_in_its_turn() -> Checked {
    let rig = Rig::in_bulk(Memory::new()).await;
    let other = TtlLayer::new(secs(90)).clock(rig.clock.clone());
    for key in ["replaced", "due"] {
        rig.kv.set(key, "old").await?;
    }
    Kv::new(other.layer(rig.store.get_ref().clone())).set("replaced", "new").await?;
    rig.clock.set(at(60));
    assert_eq!(rig.kv.sweep().await?, 1);
    assert_eq!(rig.store.get_ref().len(), 1);
    rig.clock.set(at(90));
    assert_eq!(rig.kv.sweep().await?, 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_call_that_lands_late_does_not_remove_a_newer_value() -> Checked {
    let rig = Rig::in_bulk(Memory::new()).await;
    rig.kv.set("a", "old").await?;
    let held = rig.store.hold(bulk_deletes);
    rig.clock.set(at(60));
    held.reached().await;
    rig.kv.set("a", "new").await?;
    drop(held);
    assert_eq!(rig.kv.sweep().await?, 0);
    assert_eq!((rig.kv.require("a").await?, rig.records()), ("new".into(), 1));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn if_the_call_fails_or_stalls_the_keys_go_one_by_one() -> Checked {
    for stalls in [false, true] {
        let rig = Rig::in_bulk(Memory::new()).await;
        rig.kv.set("a", "x").await?;
        let fault =
            if stalls { rig.store.hold(bulk_deletes) } else { rig.store.fail(bulk_deletes) };
        rig.clock.set(at(60));
        sleep(secs(2)).await;
        assert_eq!((fault.hits(), rig.store.get_ref().len(), rig.records()), (1, 0, 0));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stream_goes_by_itself_so_that_its_whole_record_goes() -> Checked {
    let rig = Rig::in_bulk(Memory::new()).await;
    rig.kv.set_stream("a", body(&["x"])).await?;
    rig.kv.set("b", "x").ttl(Expiry::Never).await?;
    rig.clock.set(at(60));
    let batches = rig.store.count(bulk_deletes);
    assert_eq!((rig.kv.sweep().await?, batches.hits()), (1, 0));
    Ok(())
}
