use tokio::time::timeout;
use tower::{Layer, ServiceExt};
use tower_ttl::{Error, Expiry, Kv, Request, TtlLayer, protocol::Op, store::Fanout};

use crate::rig::{Checked, Tier, Tiers, any, at, body, gets, left, secs, sets, settle};

#[tokio::test(start_paused = true)]
async fn the_first_hit_wins_and_a_stalled_later_target_does_not_block_it() -> Checked {
    let Tiers { kv, front, back, .. } = Tiers::new().await;
    front.kv.set("a", "front").await?;
    back.kv.set("a", "back").await?;
    let _stall = back.store.hold(any);
    assert_eq!(timeout(secs(1), kv.require("a")).await.unwrap()?, "front");
    assert!(timeout(secs(1), kv.set("b", "half written")).await.is_err());
    assert!(timeout(secs(1), kv.has("a")).await.unwrap()?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_failing_target_is_skipped_and_its_error_given_only_without_a_hit() -> Checked {
    let Tiers { kv, front, .. } = Tiers::new().await;
    kv.set("a", "x").await?;
    let _outage = front.store.fail(gets);
    assert_eq!(kv.require("a").await?, "x");
    assert!(matches!(kv.get("none").await, Err(Error::Store(_))));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_last_target_gives_the_remaining_time() -> Checked {
    let Tiers { kv, front, .. } = Tiers::new().await;
    kv.set("a", "x").await?;
    front.kv.expire("a", secs(1)).await?;
    assert_eq!(left(&kv, "a").await?, Some(secs(60)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn repair_is_off_unless_asked_for() -> Checked {
    let Tiers { kv, front, back, .. } = Tiers::new().await;
    back.kv.set("a", "x").await?;
    assert_eq!(kv.require("a").await?, "x");
    assert!(front.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn repair_writes_only_to_earlier_targets_that_allow_it() -> Checked {
    let Tiers { clock, .. } = Tiers::new().await;
    let [exempt, lacking, source, later] = std::array::from_fn(|_| Tier::new(&clock));
    let fanout = Fanout::new()
        .target_without_repair("exempt", exempt.store.clone())
        .target("lacking", lacking.store.clone())
        .target("source", source.store.clone())
        .target("later", later.store.clone());
    source.kv.set("a", "x").await?;
    Kv::new(fanout.repair()).require("a").await?;
    assert_eq!(lacking.kv.require("a").await?, "x");
    assert!(exempt.is_empty() && later.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_repaired_copy_keeps_its_deadline_cut_to_the_cap_of_its_branch() -> Checked {
    let front_layer = TtlLayer::new(secs(1)).max_ttl(secs(20));
    let Tiers { kv, front, back, clock, .. } =
        Tiers::build(Some(front_layer), Fanout::repair).await;
    for (expiry, rest) in [(at(15).into(), 10), (at(100).into(), 20), (Expiry::Never, 20)] {
        clock.set(at(0));
        kv.clear().await?;
        back.kv.set("value", "xy").ttl(expiry).await?;
        back.kv.set_stream("stream", body(&["x", "y"])).ttl(expiry).await?;
        clock.set(at(5));
        for key in ["value", "stream"] {
            assert_eq!(kv.require(key).await?, "xy");
            assert_eq!(front.kv.require(key).await?, "xy");
            assert_eq!(left(&front.kv, key).await?, Some(secs(rest)), "{key}");
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_failed_repair_does_not_fail_the_read() -> Checked {
    let Tiers { kv, front, back, .. } = Tiers::build(None, Fanout::repair).await;
    back.kv.set("a", "x").await?;
    let outage = front.store.fail(sets);
    assert_eq!(kv.require("a").await?, "x");
    assert_eq!(outage.hits(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn repair_never_undoes_a_write_through_a_clone_of_the_fanout() -> Checked {
    for stalls_in_the_copy in [false, true] {
        for (write, after) in [
            (Request::delete("a"), None),
            (Op::Clear { prefix: "".into() }.into(), None),
            (Request::set("a", "newer"), Some("newer")),
        ] {
            let Tiers { kv, fanout, front, back, clock } = Tiers::build(None, Fanout::repair).await;
            back.kv.set("a", "old").await?;
            let mut first = true;
            let held = match stalls_in_the_copy {
                true => front.store.hold(move |op| sets(op) && std::mem::take(&mut first)),
                false => back.store.hold_reply(move |op| gets(op) && std::mem::take(&mut first)),
            };
            let read = tokio::spawn(async move { kv.get("a").await });
            held.reached().await;
            let write =
                tokio::spawn(TtlLayer::new(secs(60)).clock(clock).layer(fanout).oneshot(write));
            settle().await;
            drop(held);
            read.await.unwrap()?;
            write.await.unwrap()?;
            assert_eq!(front.kv.get("a").await?, after.map(Into::into));
        }
    }
    Ok(())
}
