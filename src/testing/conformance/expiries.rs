//! Which expiry a value gets, and that an expired value is a missing one.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::{
    Checked,
    rig::{DEFAULT, Rig, idle, ticks},
};
use crate::{Error, Expiry};

cases![
    a_value_ends_at_its_deadline,
    the_typed_expiry_beats_the_variables_which_beat_the_default,
    an_invalid_ttl_leaves_the_old_value,
    zero_and_the_past_mean_expired_at_once,
    a_deadline_beyond_the_year_9999_means_never,
    keep_takes_the_live_expiry_or_the_default,
    max_ttl_caps_every_expiry,
    reads_renew_an_idle_value_up_to_its_cap,
    only_reads_of_the_value_renew_it,
    every_operation_treats_expired_as_missing,
    a_deadline_holds_for_another_service,
    a_stale_record_never_hides_a_newer_value,
    a_value_that_was_missing_stays_missing_when_the_clock_steps_back,
    a_sweep_reclaims_what_is_due_and_nothing_newer,
];

async fn a_value_ends_at_its_deadline(rig: Rig) -> Checked {
    let deadline = UNIX_EPOCH
        + Duration::from_secs(
            rig.now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() + 3,
        );
    rig.kv.set("relative", "x").ttl(ticks(12)).await?;
    rig.kv.set("absolute", "x").ttl(deadline).await?;
    assert_eq!(rig.kv.ttl("absolute").await?.and_then(|left| left.expires_at()), Some(deadline));
    let margin = if rig.time.as_manual().is_some() { Duration::from_millis(1) } else { ticks(9) };
    rig.time.pass(ticks(12) - margin).await;
    rig.expect("relative", "x").await?;
    rig.expect("absolute", "x").await?;
    rig.time.pass(margin).await;
    rig.expect_missing("relative").await?;
    rig.expect_missing("absolute").await
}

async fn the_typed_expiry_beats_the_variables_which_beat_the_default(rig: Rig) -> Checked {
    let vars = json!({ "ttl": ticks(200).as_secs_f64() });
    rig.kv.set("typed", "x").vars(vars.clone()).ttl(ticks(100)).await?;
    rig.expect_left("typed", 100).await?;
    rig.kv.set("vars", "x").vars(vars).await?;
    rig.expect_left("vars", 200).await?;
    rig.kv.set("vars", "x").await?;
    rig.expect_left("vars", DEFAULT).await?;
    rig.kv.set("vars", "x").ttl(Expiry::Never).await?;
    rig.expect_left("vars", None).await
}

async fn an_invalid_ttl_leaves_the_old_value(rig: Rig) -> Checked {
    rig.kv.set("a", "old").ttl(ticks(100)).await?;
    let refused = rig.kv.set("a", "new").vars(json!({ "ttl": "60" })).await;
    assert!(matches!(refused, Err(Error::InvalidTtl { actual }) if actual == "60"));
    rig.expect("a", "old").await?;
    rig.expect_left("a", 100).await
}

async fn zero_and_the_past_mean_expired_at_once(rig: Rig) -> Checked {
    let past = [UNIX_EPOCH - ticks(1), UNIX_EPOCH, rig.now() - ticks(100)].map(Expiry::At);
    let zero = [Duration::ZERO.into(), Expiry::try_from(-5.0)?, idle(0, None), idle(100, Some(0))];
    for expiry in past.into_iter().chain(zero) {
        rig.kv.set("a", "old").await?;
        rig.kv.set("a", "new").ttl(expiry).await?;
        rig.expect_missing("a").await?;
        assert!(rig.kv.set("a", "new").ttl(expiry).if_absent().await?);
        rig.expect_missing("a").await?;
        rig.kv.set("a", "old").await?;
        assert!(rig.kv.expire("a", expiry).await?);
        rig.expect_missing("a").await?;
    }
    Ok(())
}

async fn a_deadline_beyond_the_year_9999_means_never(rig: Rig) -> Checked {
    let far = Duration::from_secs(8030 * 365 * 86_400);
    let forever = Expiry::Idle { idle: Duration::MAX, max: Some(Duration::MAX) };
    for expiry in [Duration::MAX.into(), far.into(), (rig.now() + far).into(), forever] {
        rig.kv.set("a", "x").ttl(expiry).await?;
        rig.expect("a", "x").await?;
        rig.expect_left("a", None).await?;
    }
    Ok(())
}

async fn keep_takes_the_live_expiry_or_the_default(rig: Rig) -> Checked {
    rig.kv.set("live", "old").ttl(ticks(100)).await?;
    rig.kv.set("permanent", "old").ttl(Expiry::Never).await?;
    rig.kv.set("idle", "old").ttl(idle(100, None)).await?;
    rig.kv.set("expired", "old").ttl(ticks(5)).await?;
    rig.pass(10).await;
    for (key, left) in
        [("live", Some(90)), ("permanent", None), ("idle", Some(90)), ("expired", Some(DEFAULT))]
    {
        rig.kv.set(key, "new").ttl(Expiry::Keep).await?;
        rig.expect_left(key, left).await?;
        rig.expect(key, "new").await?;
    }
    rig.expect_left("idle", 100).await
}

async fn max_ttl_caps_every_expiry(rig: Rig) -> Checked {
    let capped = rig.other(|layer| layer.max_ttl(ticks(50)));
    let later = (rig.now() + ticks(500)).into();
    for expiry in [Expiry::Never, Expiry::Keep, ticks(500).into(), later, idle(500, None)] {
        rig.kv.set("a", "old").ttl(Expiry::Never).await?;
        capped.set("a", "new").ttl(expiry).await?;
        rig.expect("a", "new").await?;
        rig.expect_left("a", 50).await?;
    }
    capped.set("idle", "x").ttl(idle(48, None)).await?;
    rig.pass(10).await;
    rig.expect("idle", "x").await?;
    rig.expect_left("idle", 40).await
}

async fn reads_renew_an_idle_value_up_to_its_cap(rig: Rig) -> Checked {
    rig.kv.set("a", "x").ttl(idle(12, Some(26))).await?;
    for left in [12, 12, 5] {
        rig.pass(7).await;
        rig.expect("a", "x").await?;
        rig.expect_left("a", left).await?;
    }
    rig.pass(5).await;
    rig.expect_missing("a").await
}

async fn only_reads_of_the_value_renew_it(rig: Rig) -> Checked {
    rig.kv.set("a", "x").ttl(idle(12, None)).await?;
    rig.pass(6).await;
    assert!(rig.kv.has("a").await? && rig.kv.ttl("a").await?.is_some());
    rig.expect_left("a", 6).await?;
    rig.pass(6).await;
    rig.expect_missing("a").await?;
    rig.expect_missing("a").await
}

async fn every_operation_treats_expired_as_missing(rig: Rig) -> Checked {
    let kv = &rig.kv;
    for key in [
        "get", "require", "has", "ttl", "take", "delete", "expire", "stream", "present", "equals",
        "absent",
    ] {
        kv.set(key, "x").ttl(ticks(4)).await?;
    }
    rig.pass(5).await;
    rig.expect_missing("get").await?;
    assert!(matches!(kv.require("require").await, Err(Error::KeyNotFound { .. })));
    assert!(!kv.has("has").await?);
    assert_eq!(kv.ttl("ttl").await?, None);
    assert_eq!(kv.take("take").await?, None);
    assert!(!kv.delete("delete").await?);
    assert!(!kv.expire("expire", Expiry::Never).await?);
    assert!(kv.stream("stream").await?.is_none());
    assert!(!kv.set("present", "y").if_present().await?);
    assert!(!kv.set("equals", "y").if_equals("x").await?);
    assert!(kv.set("absent", "y").if_absent().await?);
    for key in ["expire", "present", "equals"] {
        rig.expect_missing(key).await?;
    }
    rig.expect("absent", "y").await
}

async fn a_deadline_holds_for_another_service(rig: Rig) -> Checked {
    rig.other(|layer| layer).set("a", "x").ttl(ticks(10)).await?;
    rig.pass(4).await;
    rig.expect_left("a", 6).await?;
    rig.pass(6).await;
    assert!(!rig.other(|layer| layer).has("a").await?);
    Ok(())
}

async fn a_stale_record_never_hides_a_newer_value(rig: Rig) -> Checked {
    rig.kv.set("a", "old").ttl(ticks(4)).await?;
    rig.other(|layer| layer).set("a", "new").ttl(Expiry::Never).await?;
    rig.pass(5).await;
    rig.expect("a", "new").await?;
    assert_eq!(rig.kv.sweep().await?, 0);
    rig.expect("a", "new").await
}

async fn a_value_that_was_missing_stays_missing_when_the_clock_steps_back(rig: Rig) -> Checked {
    let start = rig.now();
    rig.kv.set("a", "x").ttl(ticks(4)).await?;
    rig.pass(5).await;
    rig.expect_missing("a").await?;
    if let Some(clock) = rig.time.as_manual() {
        clock.set(start);
    }
    rig.expect_missing("a").await?;
    rig.kv.set("a", "y").ttl(ticks(4)).await?;
    rig.expect("a", "y").await
}

async fn a_sweep_reclaims_what_is_due_and_nothing_newer(rig: Rig) -> Checked {
    for key in ["due", "replaced", "extended"] {
        rig.kv.set(key, "old").ttl(ticks(8)).await?;
    }
    rig.kv.set("replaced", "new").await?;
    assert!(rig.kv.expire("extended", Expiry::Never).await?);
    rig.pass(9).await;
    rig.kv.sweep().await?;
    assert!(!rig.is_stored("due").await?);
    rig.expect("replaced", "new").await?;
    rig.expect("extended", "old").await
}
