use tokio::time::timeout;
use tower::Layer;
use tower_ttl::{
    Error, Expiry, Kv, TtlLayer,
    protocol::Outcome,
    store::{Fanout, Memory},
};

use crate::rig::{Checked, Tiers, at, body, idle, left, secs, sets};

#[tokio::test(start_paused = true)]
async fn a_write_goes_to_all_targets_at_once() -> Checked {
    let Tiers { kv, front, back, .. } = Tiers::new().await;
    let _stall = front.store.hold(sets);
    assert!(timeout(secs(1), kv.set("a", "x")).await.is_err());
    assert_eq!(back.kv.require("a").await?, "x");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_write_that_the_authority_did_not_take_lists_each_outcome_and_is_not_served() -> Checked {
    let Tiers { kv, front, back, .. } = Tiers::new().await;
    let _outage = back.store.fail(sets);
    for failed in [kv.set("value", "x").await, kv.set_stream("stream", body(&["x"])).await] {
        let Err(Error::Partial { outcomes }) = failed else { panic!("{failed:?}") };
        let each: Vec<_> = outcomes.iter().map(|each| (&*each.target, &each.outcome)).collect();
        assert!(matches!(each[..], [("front", Outcome::Committed), ("back", Outcome::Failed(_))]));
    }
    assert_eq!((kv.get("value").await?, kv.get("stream").await?), (None, None));
    assert!(front.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_follower_that_lacks_the_source_takes_the_new_destination() -> Checked {
    for moves in [false, true] {
        let Tiers { kv, front, back, .. } = Tiers::new().await;
        kv.set("to", "old").await?;
        back.kv.set("from", "new").await?;
        if moves { kv.rename("from", "to").await } else { kv.copy("from", "to").await }?;
        assert_eq!(front.kv.require("to").await?, "new");
        assert_eq!(kv.require("to").await?, "new");
        assert_eq!(kv.has("from").await?, !moves);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_source_that_only_a_follower_has_is_not_found_and_the_destination_stays() -> Checked {
    for moves in [false, true] {
        let Tiers { kv, back, .. } = Tiers::new().await;
        kv.set("draft", "new").await?;
        kv.set("live", "old").await?;
        back.kv.delete("draft").await?;
        let result =
            if moves { kv.rename("draft", "live").await } else { kv.copy("draft", "live").await };
        assert!(matches!(result, Err(Error::KeyNotFound { .. })), "{result:?}");
        assert_eq!(back.kv.require("live").await?, "old");
        assert_eq!(kv.require("live").await?, "old");
        assert_eq!(kv.get("draft").await?, None);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_copy_takes_the_value_and_the_deadline_of_the_authority() -> Checked {
    let Tiers { kv, front, back, .. } =
        Tiers::build(Some(TtlLayer::new(secs(5))), |fanout| fanout).await;
    kv.set("a", "stale").await?;
    back.kv.set("a", "new").ttl(secs(30)).await?;
    kv.copy("a", "b").await?;
    assert_eq!(front.kv.require("b").await?, "new");
    assert_eq!(left(&front.kv, "b").await?, Some(secs(30)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn deleting_only_a_copy_removes_nothing() -> Checked {
    let Tiers { kv, front, .. } = Tiers::new().await;
    front.kv.set("a", "stale").await?;
    assert!(!kv.delete("a").await?);
    assert!(front.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_branch_has_its_own_default_and_cap_for_every_kind_of_write() -> Checked {
    let front_layer = TtlLayer::new(secs(5)).max_ttl(secs(20));
    let Tiers { kv, front, back, .. } = Tiers::build(Some(front_layer), |fanout| fanout).await;
    kv.set("plain", "x").await?;
    kv.set("plain, long", "x").ttl(secs(100)).await?;
    assert!(kv.set("guarded", "x").if_absent().await?);
    assert!(kv.set("guarded, long", "x").ttl(secs(100)).if_absent().await?);
    for (key, in_front, in_back) in
        [("plain", 5, 60), ("plain, long", 20, 100), ("guarded", 5, 60), ("guarded, long", 20, 100)]
    {
        assert_eq!(left(&front.kv, key).await?, Some(secs(in_front)), "{key}");
        assert_eq!(left(&back.kv, key).await?, Some(secs(in_back)), "{key}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn layers_on_the_branches_need_none_around_the_whole() -> Checked {
    let Tiers { front, back, clock, .. } = Tiers::new().await;
    let layer = |default: Expiry| TtlLayer::new(default).clock(clock.clone());
    let half = Fanout::new().target("front", layer(secs(5).into()).layer(front.store));
    let kv = Kv::new(half.clone().target("back", layer(idle(30)).layer(back.store)));
    kv.set("fixed", "x").ttl(secs(10)).await?;
    kv.set("idle by default", "x").await?;
    assert_eq!(left(&front.kv, "fixed").await?, Some(secs(10)));
    assert!(!front.kv.has("idle by default").await?);

    let uncovered = Kv::new(half.target("back", Memory::new()));
    assert!(matches!(uncovered.set("a", "x").ttl(secs(1)).await, Err(Error::Unsupported { .. })));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_last_target_decides_conditions_and_the_others_follow() -> Checked {
    let Tiers { kv, front, back, .. } = Tiers::new().await;
    front.kv.set("a", "stale").await?;
    assert!(!kv.set("a", "x").if_equals("stale").await?);
    assert!(kv.set("a", "new").if_absent().await?);
    assert_eq!(front.kv.require("a").await?, "new");
    assert!(kv.expire("a", secs(7)).await?);
    assert_eq!(left(&front.kv, "a").await?, Some(secs(7)));
    front.kv.set("a", "stale").await?;
    assert_eq!(kv.take("a").await?.unwrap(), "new");
    assert!(front.is_empty() && back.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_refused_condition_drops_the_stale_copy_that_it_was_based_on() -> Checked {
    let Tiers { kv, front, back, .. } = Tiers::new().await;
    kv.set("a", "1").await?;
    assert!(!kv.set("a", "x").if_equals("other").await?);
    assert_eq!(front.kv.require("a").await?, "1");

    back.kv.set("a", "2").await?;
    assert!(!kv.set("a", "x").if_equals(kv.require("a").await?).await?);
    assert!(kv.set("a", "3").if_equals(kv.require("a").await?).await?);

    back.kv.delete("a").await?;
    assert!(!kv.set("a", "x").if_present().await?);
    assert_eq!(kv.get("a").await?, None);

    front.kv.set("a", "stale").await?;
    assert!(!kv.expire("a", secs(1)).await?);
    assert_eq!(kv.get("a").await?, None);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_copies_go_when_the_outcome_at_the_authority_is_unknown() -> Checked {
    let Tiers { kv, back, .. } = Tiers::new().await;
    kv.set("a", "old").await?;
    let _lossy = back.store.lose_reply(sets);
    assert!(kv.set("a", "new").if_present().await.is_err());
    assert_eq!(kv.require("a").await?, "new");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_idle_value_lives_only_in_the_last_target() -> Checked {
    let Tiers { kv, front, clock, .. } = Tiers::build(None, Fanout::repair).await;
    kv.set("a", "fixed").await?;
    kv.set("a", "idle").ttl(idle(10)).await?;
    clock.set(at(9));
    assert_eq!(kv.require("a").await?, "idle");
    assert_eq!(left(&kv, "a").await?, Some(secs(10)));
    assert!(front.is_empty());
    Ok(())
}
