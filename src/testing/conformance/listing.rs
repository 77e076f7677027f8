//! The rules for a store that can list its keys.

use futures_util::{TryStreamExt, future::try_join_all};

use super::{
    Checked,
    rig::{Rig, body, idle, ticks},
};
use crate::{Error, Expiry, Kv};

cases![
    keys_lists_the_live_keys_and_renews_none,
    a_prefix_is_never_a_pattern,
    keys_lists_each_of_many_once,
    clear_removes_everything,
    what_was_stored_before_a_restart_is_reclaimed,
];

async fn keys(kv: &Kv, prefix: &str) -> Result<Vec<String>, Error> {
    let mut keys: Vec<String> =
        kv.keys(prefix).await?.map_ok(|key| key.to_string()).try_collect().await?;
    keys.sort();
    Ok(keys)
}

async fn keys_lists_the_live_keys_and_renews_none(rig: Rig) -> Checked {
    rig.kv.set("expired", "x").ttl(ticks(4)).await?;
    rig.kv.set_stream("expired stream", body(&["x"])).ttl(ticks(4)).await?;
    rig.kv.set("idle", "x").ttl(idle(100, None)).await?;
    rig.kv.set("permanent", "x").ttl(Expiry::Never).await?;
    rig.kv.set_stream("stream", body(&["x"])).await?;
    rig.pass(5).await;
    assert_eq!(keys(&rig.kv, "").await?, ["idle", "permanent", "stream"]);
    rig.expect_left("idle", 95).await
}

async fn a_prefix_is_never_a_pattern(rig: Rig) -> Checked {
    let all = ["a*1", "a?1", "a[b]1", "a\\1", "ab1", "{a}1"];
    for key in all {
        rig.kv.set(key, "x").await?;
    }
    for key in all {
        assert_eq!(keys(&rig.kv, key.trim_end_matches('1')).await?, [key]);
    }
    Ok(())
}

async fn keys_lists_each_of_many_once(rig: Rig) -> Checked {
    let all: Vec<String> = (0..1200).map(|n| format!("k{n:04}")).collect();
    for some in all.chunks(100) {
        try_join_all(some.iter().map(|key| rig.kv.set(key, "x"))).await?;
    }
    assert_eq!(keys(&rig.kv, "k").await?, all);
    rig.kv.clear().await?;
    assert!(keys(&rig.kv, "").await?.is_empty());
    Ok(())
}

async fn clear_removes_everything(rig: Rig) -> Checked {
    rig.kv.set("a", "x").ttl(ticks(5)).await?;
    rig.kv.set("", "x").ttl(Expiry::Never).await?;
    rig.kv.set_stream("stream", body(&["x"])).await?;
    rig.kv.clear().await?;
    for key in ["a", "", "stream"] {
        assert!(!rig.is_stored(key).await?);
    }
    rig.kv.set("a", "new").await?;
    rig.pass(6).await;
    rig.kv.sweep().await?;
    rig.expect("a", "new").await
}

async fn what_was_stored_before_a_restart_is_reclaimed(mut rig: Rig) -> Checked {
    rig.kv.set("value", "x").ttl(ticks(4)).await?;
    rig.kv.set_stream("stream", body(&["x"])).ttl(ticks(4)).await?;

    rig.kv = rig.other(|layer| layer);
    rig.pass(5).await;
    rig.kv.sweep().await?;
    assert!(!rig.is_stored("value").await? && !rig.is_stored("stream").await?);
    Ok(())
}
