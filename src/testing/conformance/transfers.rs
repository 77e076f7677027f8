//! Copy and move.

use super::{
    Checked,
    rig::{Rig, idle, ticks},
};
use crate::{Error, Expiry};

cases![
    copy_and_move_keep_the_absolute_deadline,
    a_permanent_source_makes_the_destination_permanent,
    an_expired_source_is_not_found_and_the_destination_stays,
    onto_the_same_key_they_only_check_that_it_is_live,
    a_copy_of_an_idle_value_is_renewed_on_its_own,
    an_idle_value_near_its_cap_is_still_renewed_after_a_move,
];

async fn copy_and_move_keep_the_absolute_deadline(rig: Rig) -> Checked {
    rig.kv.set("source", "x").ttl(ticks(14)).await?;
    rig.kv.set("moved", "old").ttl(Expiry::Never).await?;
    let deadline = rig.kv.ttl("source").await?.and_then(|left| left.expires_at());
    rig.pass(5).await;
    rig.kv.copy("source", "copied").await?;
    rig.kv.rename("source", "moved").await?;
    rig.expect_missing("source").await?;
    for key in ["copied", "moved"] {
        rig.expect(key, "x").await?;
        assert_eq!(rig.kv.ttl(key).await?.and_then(|left| left.expires_at()), deadline);
    }
    rig.pass(9).await;
    rig.kv.sweep().await?;
    assert!(!rig.is_stored("copied").await? && !rig.is_stored("moved").await?);
    Ok(())
}

async fn a_permanent_source_makes_the_destination_permanent(rig: Rig) -> Checked {
    rig.kv.set("source", "x").ttl(Expiry::Never).await?;
    rig.kv.set("copied", "old").ttl(ticks(5)).await?;
    rig.kv.set("moved", "old").ttl(ticks(5)).await?;
    rig.kv.copy("source", "copied").await?;
    rig.kv.rename("source", "moved").await?;
    rig.pass(6).await;
    rig.kv.sweep().await?;
    for key in ["copied", "moved"] {
        rig.expect(key, "x").await?;
        rig.expect_left(key, None).await?;
    }
    Ok(())
}

async fn an_expired_source_is_not_found_and_the_destination_stays(rig: Rig) -> Checked {
    rig.kv.set("a", "x").ttl(ticks(4)).await?;
    rig.kv.set("b", "x").ttl(ticks(4)).await?;
    rig.kv.set("to", "old").ttl(ticks(100)).await?;
    rig.pass(5).await;
    assert!(matches!(rig.kv.copy("a", "to").await, Err(Error::KeyNotFound { key }) if key == "a"));
    assert!(
        matches!(rig.kv.rename("b", "to").await, Err(Error::KeyNotFound { key }) if key == "b")
    );
    rig.expect_missing("a").await?;
    rig.expect_missing("b").await?;
    rig.expect("to", "old").await?;
    rig.expect_left("to", 95).await
}

async fn onto_the_same_key_they_only_check_that_it_is_live(rig: Rig) -> Checked {
    assert!(matches!(rig.kv.copy("a", "a").await, Err(Error::KeyNotFound { .. })));
    assert!(matches!(rig.kv.rename("a", "a").await, Err(Error::KeyNotFound { .. })));
    rig.kv.set("a", "x").ttl(ticks(100)).await?;
    rig.kv.copy("a", "a").await?;
    rig.kv.rename("a", "a").await?;
    rig.expect("a", "x").await?;
    rig.expect_left("a", 100).await
}

async fn a_copy_of_an_idle_value_is_renewed_on_its_own(rig: Rig) -> Checked {
    rig.kv.set("source", "x").ttl(idle(100, None)).await?;
    rig.pass(10).await;
    rig.kv.copy("source", "copy").await?;
    rig.expect_left("copy", 90).await?;
    rig.expect("copy", "x").await?;
    rig.expect_left("copy", 100).await?;
    rig.expect_left("source", 90).await
}

async fn an_idle_value_near_its_cap_is_still_renewed_after_a_move(rig: Rig) -> Checked {
    rig.kv.set("source", "x").ttl(idle(100, Some(108))).await?;
    rig.pass(10).await;
    rig.kv.rename("source", "moved").await?;
    rig.expect_left("moved", 90).await?;
    rig.expect("moved", "x").await?;
    rig.expect_left("moved", 98).await
}
