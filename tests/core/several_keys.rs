//! `atomic` and `delete_tagged`, with bad input, failing stores and loads under way.

use futures_util::FutureExt;
use tokio::sync::oneshot;
use tower_ttl::{
    Error, Kv, Request,
    protocol::{Limit, Op},
    store::{Memory, WhenFull},
};

use crate::rig::{Checked, Rig, Tiers, any, left, secs, sets, settle};

fn set_of(wanted: &'static str) -> impl Fn(&Op) -> bool {
    move |op| matches!(op, Op::Set { key, .. } if key == wanted)
}

#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(result: Result<T, Error>, cause: &str) {
    let named = matches!(&result, Err(Error::InvalidCall { what }) if what.contains(cause));
    assert!(named, "{result:?}");
}

#[tokio::test(start_paused = true)]
async fn a_bad_atomic_names_its_cause_and_never_reaches_the_store() -> Checked {
    let (Rig { kv, store, .. }, other) = (Rig::new().await, Rig::new().await.kv);
    let mut polled = kv.set("polled", "x");
    (&mut polled).await?;
    let (calls, first) = (store.count(any), || kv.atomic().with(kv.set("a", "x")));
    assert_invalid(first().with(polled).await, "already polled");
    assert_invalid(first().with(other.set("b", "x")).await, "another `Kv`");
    assert_invalid(first().with(kv.expire("a", secs(1))).await, "two calls on one key");
    assert_invalid(first().with_all((0..1000).map(|n| kv.delete(n.to_string()))).await, "1000");
    let many_tags = (0..33).fold(kv.set("b", "x"), |set, n| set.tag(n.to_string()));
    assert_invalid(first().with(many_tags).await, "32 tags");
    assert_invalid(kv.send(Op::Atomic(vec![Request::get("a")]).into()).await, "takes only");

    let large = bytes::Bytes::from(vec![0; 1 << 20]);
    let too_much = first().with_all((0..256).map(|n| kv.set(n.to_string(), large.clone()))).await;
    assert!(matches!(too_much, Err(Error::TooLarge { limit: Limit::Atomic, .. })));
    assert!(kv.atomic().await?);
    assert_eq!(calls.hits(), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_atomic_takes_the_calls_of_a_clone() -> Checked {
    let Rig { kv, .. } = Rig::new().await;
    let clone = kv.clone();
    assert!(kv.atomic().with(clone.set("a", "x")).await? && kv.has("a").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn with_no_layer_the_calls_that_need_one_are_refused() {
    let memory = Memory::new();
    let kv = Kv::new(memory.clone());
    let refused = |result| assert!(matches!(result, Err(Error::Unsupported { .. })), "{result:?}");
    refused(kv.increment("a", 1).await.map(drop));
    refused(kv.atomic().with(kv.set("a", "x")).await.map(drop));
    refused(kv.set("a", "x").tag("t").await);
    refused(kv.lease("a", secs(1)).await.map(drop));
    assert!(memory.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_plain_store_that_fails_midway_gets_the_old_values_back() -> Checked {
    for lose_reply in [false, true] {
        let Rig { kv, store, .. } = Rig::new().await;
        kv.set("replaced", "old").ttl(secs(10)).tag("t").await?;
        kv.set("deleted", "old").ttl(secs(10)).await?;
        let last = set_of("last");
        let _fault = if lose_reply { store.lose_reply(last) } else { store.fail(last) };
        let writes = kv.atomic().with(kv.set("replaced", "new")).with(kv.delete("deleted"));
        assert!(writes.with(kv.set("last", "new")).await.is_err());
        let old = Some("old".into());
        assert_eq!(kv.get_many(["replaced", "deleted", "last"]).await?, [old.clone(), old, None]);
        assert_eq!(left(&kv, "replaced").await?, Some(secs(10)));
        assert_eq!(kv.delete_tagged("t").await?, 1);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_atomic_that_does_not_fit_leaves_nothing() {
    let Rig { kv, store, .. } = Rig::over(Memory::bounded(10_000, WhenFull::Refuse)).await;
    let writes = kv.atomic().with_all(["a", "b", "c"].map(|key| kv.set(key, vec![0; 4000])));
    assert!(matches!(writes.await, Err(Error::Full)));
    assert!(store.get_ref().is_empty());
}

#[tokio::test(start_paused = true)]
async fn nobody_reads_half_of_an_atomic_even_if_its_caller_is_gone() -> Checked {
    let Rig { kv, store, .. } = Rig::new().await;
    let second = store.hold(set_of("b"));
    let writes = kv.atomic().with(kv.set("a", "x")).with(kv.set("b", "x"));
    assert!(writes.into_future().now_or_never().is_none());
    second.reached().await;
    let mut read = kv.get("a");
    settle().await;
    assert!((&mut read).now_or_never().is_none());
    drop(second);
    assert!(read.await?.is_some() && kv.has("b").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_front_tier_that_misses_an_increment_or_an_atomic_serves_no_old_copy() -> Checked {
    let Tiers { kv, front, .. } = Tiers::new().await;
    kv.set("count", "1").await?;
    kv.set("a", "old").await?;
    let outage = front.store.fail(any);
    assert_eq!(kv.increment("count", 1).await?.value(), 2);
    assert!(kv.atomic().with(kv.set("a", "new")).with(kv.set("b", "new")).await?);
    drop(outage);
    assert_eq!(kv.get_many(["count", "a"]).await?, [Some("2".into()), Some("new".into())]);
    Ok(())
}

/// Starts a load with `tag`, which ends when the sender is dropped.
async fn begin_load(
    kv: &Kv,
    key: &'static str,
    tag: &'static str,
) -> (oneshot::Sender<()>, tokio::task::JoinHandle<Result<bytes::Bytes, Error>>) {
    let (kv, (finish, finished)) = (kv.clone(), oneshot::channel());
    let loader = || finished.map(|_| Ok("loaded"));
    let load = tokio::spawn(async move { kv.get_or_load(key, loader).tag(tag).await });
    settle().await;
    (finish, load)
}

#[tokio::test(start_paused = true)]
async fn delete_tagged_overrules_only_the_loads_with_its_tag_and_in_its_keyspace() -> Checked {
    let Rig { kv, .. } = Rig::new().await;
    let mut loads = Vec::new();
    for (key, tag) in [("page:1", "t"), ("page:2", "other"), ("user:1", "t")] {
        loads.push(begin_load(&kv, key, tag).await);
    }
    assert_eq!(kv.keyspace_named::<String>("page")?.delete_tagged("t").await?, 0);
    for (finish, load) in loads {
        drop(finish);
        assert_eq!(load.await.unwrap()?, "loaded");
    }
    let stored = kv.get_many(["page:1", "page:2", "user:1"]).await?;
    assert_eq!(Vec::from_iter(stored.iter().map(Option::is_some)), [false, true, true]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn delete_tagged_waits_for_a_loaded_value_that_is_on_its_way_to_the_store() -> Checked {
    let Rig { kv, store, .. } = Rig::new().await;
    let (finish, load) = begin_load(&kv, "a", "t").await;
    let storing = store.hold(sets);
    drop(finish);
    storing.reached().await;
    let deleter = kv.clone();
    let delete = tokio::spawn(async move { deleter.delete_tagged("t").await });
    settle().await;
    drop(storing);
    load.await.unwrap()?;
    delete.await.unwrap()?;
    assert!(!kv.has("a").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn delete_tagged_follows_a_rename_and_spares_a_value_that_lost_the_tag() -> Checked {
    let Rig { kv, store, .. } = Rig::new().await;
    kv.set("moving", "x").tag("t").await?;
    kv.set("replaced", "x").tag("t").await?;
    let mut first = true;
    let listed =
        store.hold_reply(move |op| matches!(op, Op::Tagged { .. }) && std::mem::take(&mut first));
    let deleter = kv.clone();
    let delete = tokio::spawn(async move { deleter.delete_tagged("t").await });
    listed.reached().await;
    kv.rename("moving", "moved").await?;
    kv.set("replaced", "untagged").await?;
    drop(listed);
    assert_eq!(delete.await.unwrap()?, 1);
    assert!(!kv.has("moved").await? && kv.has("replaced").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn tagged_does_not_take_a_new_untagged_value_for_the_expired_one_it_replaced() -> Checked {
    let Rig { kv, store, clock, .. } = Rig::new().await;
    kv.set("a", "x").tag("t").await?;
    clock.advance(secs(60));
    let listed = store.hold_reply(|op| matches!(op, Op::Tagged { .. }));
    let (keys, replaced) = tokio::join!(kv.tagged("t"), async {
        listed.reached().await;
        let replaced = kv.set("a", "untagged").await;
        drop(listed);
        replaced
    });
    replaced?;
    assert_eq!(futures_util::StreamExt::count(keys?).await, 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_evicted_entry_leaves_the_tag_index() -> Checked {
    let Rig { kv, store, .. } = Rig::over(Memory::bounded(20_000, WhenFull::Evict)).await;
    for n in 0..500 {
        kv.set(n.to_string(), "x").tag("t").await?;
    }
    let stored = store.get_ref().len();
    assert!(stored < 500);
    assert_eq!(kv.delete_tagged("t").await?, stored as u64);
    Ok(())
}
