//! What a store's guards and capabilities change. Another service gets in between a read and the
//! write that follows it.

use tower::{Layer, ServiceExt};
use tower_ttl::{
    Error, Expiry, Kv, Request, Response, TtlLayer,
    protocol::{Guard, Op},
    store::Memory,
};

use crate::rig::{Checked, Rig, at, deletes, gets, idle, left, millis, secs, sets};

/// Holds "old" under "a", which is idle for ten seconds, and gives a second service on the store.
async fn two_services() -> Result<(Rig, Kv), Error> {
    let rig = Rig::new().await;
    rig.kv.set("a", "old").ttl(idle(10)).await?;
    let layer = TtlLayer::new(secs(60)).clock(rig.clock.clone());
    let other = Kv::new(layer.layer(rig.store.get_ref().clone()));
    Ok((rig, other))
}

#[tokio::test(start_paused = true)]
async fn of_two_services_that_take_a_value_only_one_gets_it() -> Checked {
    let (rig, other) = two_services().await?;
    let held = rig.store.hold(deletes);
    let slow = rig.start(Op::Take { key: "a".into() }).await;
    held.reached().await;
    assert_eq!(other.take("a").await?.unwrap(), "old");
    drop(held);
    assert!(matches!(slow.await?, Response::Missing));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn no_write_that_follows_a_read_undoes_what_another_service_wrote() -> Checked {
    let swap = Op::Set { key: "a".into(), value: "mine".into(), guard: Guard::equals("old") };
    let (renewal, reclaim) = (Request::get("a"), Request::get("a"));
    for (seconds, request) in
        [(0, swap.into()), (5, renewal), (10, reclaim), (10, Op::Sweep.into())]
    {
        let (rig, other) = two_services().await?;
        rig.clock.set(at(seconds));
        let held = rig.store.hold(|op| sets(op) || deletes(op));
        let slow = rig.start(request).await;
        held.reached().await;
        other.set("a", "theirs").await?;
        drop(held);
        slow.await?;
        assert_eq!(rig.kv.require("a").await?, "theirs");
        assert_eq!(left(&rig.kv, "a").await?, Some(secs(60)));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_runs_out_on_its_way_does_not_win_over_an_earlier_one() -> Checked {
    let (rig, other) = two_services().await?;
    let held = rig.store.hold_reply(gets);
    let claim = Op::Set { key: "b".into(), value: "mine".into(), guard: Guard::Absent };
    let slow = rig.start(Request::from(claim).ttl(at(5))).await;
    held.reached().await;
    assert!(other.set("b", "theirs").if_absent().await?);
    rig.clock.set(at(5));
    drop(held);
    assert!(!slow.await?.into_outcomes()?.committed()?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_durable_store_is_spared_a_renewal_of_under_one_percent() -> Checked {
    let durable = Memory::new().map_response(|mut response| {
        if let Response::Capabilities(store) = &mut response {
            store.hints.durable = true;
        }
        response
    });
    let rig = Rig::over(durable).await;
    rig.kv.set("a", "x").ttl(idle(100)).await?;
    let renewals = rig.store.count(sets);
    for (step, so_far) in [(999, 0), (1, 1)] {
        rig.clock.advance(millis(step));
        rig.kv.require("a").await?;
        assert_eq!(renewals.hits(), so_far);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_loses_leaves_just_the_record_of_what_won() -> Checked {
    for (winner, records) in [(Expiry::Never, 0), (secs(90).into(), 1)] {
        let (rig, other) = two_services().await?;
        rig.kv.delete("a").await?;
        let held = rig.store.hold(sets);
        let claim =
            rig.start(Op::Set { key: "b".into(), value: "ours".into(), guard: Guard::Absent });
        let claim = claim.await;
        other.set("b", "theirs").ttl(winner).await?;
        drop(held);
        assert!(!claim.await?.into_outcomes()?.committed()?);
        assert_eq!((rig.records(), rig.due_at(60).await?), (records, 0));
    }
    Ok(())
}
