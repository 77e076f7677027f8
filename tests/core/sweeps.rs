//! One pass over what is due: what it waits for, what it reports, and when it gives up.

use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};
use tower_ttl::{Error, Expiry, Key, Request, Response, TtlLayer, protocol::Op, store::Memory};

use crate::rig::{Checked, Rig, about, at, deletes, gets, millis, secs, sets, settle};

/// Holds `count` entries, which are due.
async fn with_due(count: usize) -> Result<Rig, Error> {
    let rig = Rig::new().await;
    for n in 0..count {
        rig.kv.set(n.to_string(), "x").await?;
    }
    rig.clock.set(at(60));
    Ok(rig)
}

#[tokio::test(start_paused = true)]
async fn sweep_waits_for_a_slow_store() -> Checked {
    let rig = with_due(1).await?;
    let slow = rig.store.hold(deletes);
    let sweep = rig.start(Op::Sweep).await;
    sleep(secs(5)).await;
    drop(slow);
    sweep.await?;
    assert!(rig.store.get_ref().is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn sweep_waits_for_a_key_that_is_being_written() -> Checked {
    let rig = Rig::new().await;
    rig.kv.set("a", "x").await?;
    let held = rig.store.hold(sets);
    let _write = rig.start(Request::set("a", "y")).await;
    rig.clock.set(at(60));
    let sweep = rig.start(Op::Sweep).await;
    settle().await;
    drop(held);
    assert!(matches!(sweep.await?, Response::Swept(1)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_background_sweeper_does_not_wait_for_a_key_that_is_being_written() -> Checked {
    let rig = Rig::new().await;
    rig.kv.set("busy", "x").ttl(secs(1)).await?;
    rig.kv.set("other", "x").ttl(secs(2)).await?;
    let _held = rig.store.hold(sets);
    let _write = rig.start(Request::set("busy", "y")).await;
    for seconds in [1, 2] {
        rig.clock.set(at(seconds));
        sleep(millis(300)).await;
    }
    assert!(!rig.raw.has("other").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn sweep_reports_a_failure_though_it_has_reclaimed_the_rest() -> Checked {
    let rig = with_due(3).await?;
    let _outage = rig.store.fail(about("1"));
    assert!(matches!(rig.kv.sweep().await, Err(Error::Store(_))));
    assert_eq!(rig.store.get_ref().len(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn one_key_that_keeps_failing_does_not_slow_the_reclaiming_of_others() -> Checked {
    let rig = with_due(1).await?;
    let _outage = rig.store.fail(about("0"));
    for _ in 0..10 {
        rig.kv.set("other", "x").ttl(millis(1)).await?;
        rig.clock.advance(secs(1));
        sleep(millis(200)).await;
        assert!(!rig.raw.has("other").await?);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_pass_gives_up_on_a_store_that_is_down_and_loses_no_key() -> Checked {
    let rig = with_due(1000).await?;
    let outage = rig.store.fail(gets);
    assert!(rig.kv.sweep().await.is_err());
    assert_eq!((outage.hits(), rig.records()), (32, 1000));
    drop(outage);
    assert_eq!(rig.kv.sweep().await?, 1000);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_pass_has_several_calls_in_flight_but_not_all() -> Checked {
    let rig = with_due(100).await?;
    let slow = rig.store.hold(gets);
    assert!(timeout(millis(10), rig.kv.sweep()).await.is_err());
    assert_eq!(slow.hits(), 16);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_long_pass_lets_other_tasks_run() -> Checked {
    let rig = with_due(1000).await?;
    let _sweep = rig.start(Op::Sweep).await;
    assert!((500..1000).contains(&rig.store.get_ref().len()));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn sweep_reports_damaged_entries_and_goes_on_past_any_number_of_them() -> Checked {
    let memory = Memory::new();
    let inner = memory.clone();
    let damaging = service_fn(move |request: Request| {
        let is_damaged = |key: &Key| key.starts_with(b"bad");
        let fails = gets(&request.op) && request.op.key().is_some_and(is_damaged);
        let answer = inner.clone().oneshot(request);
        async move { if fails { Err(Error::Damaged { what: "a test".into() }) } else { answer.await } }
    });
    let rig = Rig::over(damaging).await;
    for n in 0..100 {
        rig.kv.set(format!("bad {n}"), "x").await?;
    }
    rig.kv.set("good", "x").await?;
    rig.clock.set(at(60));
    assert!(matches!(rig.kv.sweep().await, Err(Error::Damaged { .. })));
    assert_eq!(memory.len(), 100);
    assert!(matches!(rig.kv.set("bad 0", "y").if_absent().await, Err(Error::Damaged { .. })));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_envelope_from_before_the_start_is_reclaimed_unread() -> Checked {
    let Rig { raw, store, clock, .. } = Rig::new().await;
    raw.set("a", r#"{"@unikvs/ttl":1,"expiresAt":5,"data":0}"#).await?;
    let _restarted = TtlLayer::new(Expiry::Never).clock(clock).layer(store.clone());
    sleep(secs(1)).await;
    assert!(store.get_ref().is_empty());
    Ok(())
}
