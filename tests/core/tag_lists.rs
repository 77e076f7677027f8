//! The tag index that the layer keeps in a store of three operations.

use futures_util::TryStreamExt;
use tower::{Layer, ServiceExt, service_fn};
use tower_ttl::{
    Error, Expiry, Key, Kv, Request, Response, TtlLayer,
    protocol::{Op, Store},
    store::Memory,
    testing::{Faulty, ManualClock},
};

use crate::rig::{Checked, any, at, idle, secs, settle};

/// One store that services share, and that a test can count the entries of.
struct Shared {
    memory: Memory,
    clock: ManualClock,
}

impl Shared {
    fn new() -> Self {
        Self { memory: Memory::new(), clock: ManualClock::new(at(0)) }
    }

    /// A new service, with faults of its own.
    async fn service(&self) -> (Kv, Faulty<impl Store + use<>>) {
        let memory = self.memory.clone();
        let store = Faulty::new(service_fn(move |mut request: Request| {
            let memory = memory.clone();
            async move {
                match &mut request.op {
                    Op::Set { value, .. } => *value = value.clone().into_bytes()?.into(),
                    Op::Get { .. } | Op::Delete { .. } => {}
                    _ => return Ok(Response::Unsupported),
                }
                memory.oneshot(request).await
            }
        }));
        let kv = Kv::new(TtlLayer::new(secs(60)).clock(self.clock.clone()).layer(store.clone()));
        settle().await;
        (kv, store)
    }
}

async fn tagged(kv: &Kv, tag: &str) -> Result<Vec<String>, Error> {
    let mut keys: Vec<_> =
        kv.tagged(tag).await?.map_ok(|key| key.to_string()).try_collect().await?;
    keys.sort();
    Ok(keys)
}

/// Chooses the calls from the one numbered `first` on.
fn from_call(first: usize) -> impl FnMut(&Op) -> bool {
    let mut calls = 0..;
    move |_| calls.next() >= Some(first)
}

#[tokio::test(start_paused = true)]
async fn tags_hold_across_two_services_and_a_restart() -> Checked {
    let shared = Shared::new();
    let ((one, _), (two, _)) = (shared.service().await, shared.service().await);
    one.set("a", "x").tag("t").await?;
    two.set("b", "x").tag("t").await?;
    two.rename("a", "c").await?;
    assert_eq!(tagged(&one, "t").await?, ["b", "c"]);
    drop((one, two));

    let (restarted, _) = shared.service().await;
    assert_eq!(tagged(&restarted, "t").await?, ["b", "c"]);
    assert_eq!(restarted.delete_tagged("t").await?, 2);
    assert!(shared.memory.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn nothing_is_left_however_the_entries_end() -> Checked {
    let shared = Shared::new();
    let (kv, _) = shared.service().await;
    for n in 0..200 {
        kv.set(n.to_string(), "x").tag("all").tag(n.to_string()).await?;
    }
    for key in ["deleted", "taken", "moved", "overwritten"] {
        kv.set(key, "x").tag("all").ttl(Expiry::Never).await?;
    }
    kv.set("idle", "x").tag("all").ttl(idle(10)).await?;
    kv.delete("deleted").await?;
    kv.take("taken").await?;
    kv.set("overwritten", "untagged").await?;
    kv.rename("moved", "arrived").await?;
    kv.expire("arrived", secs(1)).await?;
    shared.clock.advance(secs(60));
    kv.sweep().await?;
    assert_eq!(shared.memory.len(), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn tagged_weeds_out_a_key_that_another_service_overwrote() -> Checked {
    let shared = Shared::new();
    let ((one, _), (two, _)) = (shared.service().await, shared.service().await);
    one.set("a", "x").tag("t").ttl(Expiry::Never).await?;
    two.set("a", "untagged").await?;
    assert!(tagged(&one, "t").await?.is_empty());
    assert_eq!(shared.memory.len(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_service_that_dies_at_any_call_hides_no_tagged_entry_and_leaks_no_list() -> Checked {
    for (last_call, lose_reply) in (0..24).flat_map(|call| [(call, false), (call, true)]) {
        let shared = Shared::new();
        let ((dying, store), (survivor, _)) = (shared.service().await, shared.service().await);
        survivor.set("a", "old").tag("old").await?;
        let _dead = store.fail(from_call(last_call + usize::from(lose_reply)));
        let _lost = lose_reply.then(|| store.lose_reply(from_call(last_call)));
        let acknowledged = dying.set("a", "new").tag("new").await.is_ok();

        let value = survivor.require("a").await?;
        assert!(value == "new" || !acknowledged);
        for tag in ["old", "new"] {
            let expected = Vec::from_iter((value == tag).then_some("a"));
            assert_eq!(tagged(&survivor, tag).await?, expected, "after call {last_call}");
        }
        survivor.delete("a").await?;
        assert!(shared.memory.is_empty(), "after call {last_call}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_tagged_again_while_another_service_removes_it_is_never_hidden() -> Checked {
    for (paused_at, more_calls) in (0..8).flat_map(|at| (0..6).map(move |more| (at, more))) {
        let shared = Shared::new();
        let ((remover, store), (writer, _)) = (shared.service().await, shared.service().await);
        writer.set("a", "old").tag("t").await?;
        let pause = store.hold(from_call(paused_at));
        let _dead = store.fail(from_call(paused_at + 1 + more_calls));
        let delete = tokio::spawn(async move { remover.delete("a").if_equals("old").await });
        settle().await;
        writer.set("a", "new").tag("t").await?;
        drop(pause);
        let _ = delete.await.unwrap();
        assert_eq!(tagged(&writer, "t").await?, ["a"], "{paused_at} and {more_calls} more");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_write_that_another_service_weeds_out_midway_joins_again() -> Checked {
    let shared = Shared::new();
    let ((writer, store), (reader, _)) = (shared.service().await, shared.service().await);
    let pause = store.hold(|op| matches!(op, Op::Set { key, .. } if key == "a"));
    let set = tokio::spawn(async move { writer.set("a", "x").tag("t").await });
    pause.reached().await;
    assert!(tagged(&reader, "t").await?.is_empty() && shared.memory.is_empty());
    drop(pause);
    set.await.unwrap()?;
    assert_eq!(tagged(&reader, "t").await?, ["a"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_list_that_cannot_be_read_is_an_error_and_no_empty_list() -> Checked {
    let shared = Shared::new();
    let (kv, store) = shared.service().await;
    kv.set("a", "x").tag("t").await?;
    let outage = store.fail(|op| op.key().is_some_and(Key::is_reserved));
    assert!(kv.tagged("t").await.is_err() && kv.delete_tagged("t").await.is_err());
    assert!(kv.set("b", "x").tag("t").await.is_err());
    drop(outage);
    assert!(!kv.has("b").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn tagged_costs_what_it_finds() -> Checked {
    let shared = Shared::new();
    let (kv, store) = shared.service().await;
    for n in 0..1000 {
        kv.set(n.to_string(), "x").tag((n / 3).to_string()).await?;
    }
    let calls = store.count(any);
    assert_eq!(tagged(&kv, "1").await?, ["3", "4", "5"]);
    assert_eq!(calls.hits(), 16 + 3);
    Ok(())
}
