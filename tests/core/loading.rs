//! `get_or_load`, on `Kv` and on keyspaces.

use std::{
    collections::HashSet,
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use bytes::Bytes;
use futures_util::{
    FutureExt,
    future::{join_all, try_join_all},
};
use tokio::{
    sync::oneshot,
    task::JoinHandle,
    time::{Instant, timeout},
};
use tower::{BoxError, Layer};
use tower_ttl::{Error, Kv, TtlLayer, store::Memory, testing::Faulty};

use crate::rig::{Checked, Rig, gets, left, secs, sets, settle};

/// A caller of `get_or_load("k")`, whose loader waits to be told its answer.
struct Caller {
    answer: oneshot::Sender<Result<&'static str, BoxError>>,
    task: JoinHandle<Result<Bytes, Error>>,
}

impl Caller {
    async fn start(kv: &Kv) -> Self {
        let (kv, (answer, told)) = (kv.clone(), oneshot::channel());
        let loader = || async { told.await.expect("the loader is made to panic") };
        let task = tokio::spawn(async move { kv.get_or_load("k", loader).await });
        settle().await;
        Self { answer, task }
    }

    async fn tell(
        self,
        answer: Result<&'static str, BoxError>,
    ) -> JoinHandle<Result<Bytes, Error>> {
        let _ = self.answer.send(answer);
        settle().await;
        self.task
    }

    async fn finish(self, value: &'static str) -> Result<Bytes, Error> {
        self.tell(Ok(value)).await.await.unwrap()
    }
}

/// The faults are above the layer, so its key locks cannot put a held write in order.
fn with_slow_way_in() -> (Kv, Faulty<impl tower_ttl::protocol::Store>) {
    let way = Faulty::new(TtlLayer::new(secs(60)).layer(Memory::new()));
    (Kv::new(way.clone()), way)
}

fn spawn_delete(kv: &Kv) -> JoinHandle<Result<bool, Error>> {
    let kv = kv.clone();
    tokio::spawn(async move { kv.delete("k").await })
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_thousand_concurrent_misses_cause_one_load() {
    let Rig { kv, store, .. } = Rig::new().await;
    let (loads, reads) = (Arc::new(AtomicUsize::new(0)), Arc::new(store.count(gets)));
    let callers = (0..1000).map(|_| {
        let (kv, loads, reads) = (kv.clone(), Arc::clone(&loads), Arc::clone(&reads));
        let loader = || async move {
            loads.fetch_add(1, SeqCst);
            while reads.hits() <= 1000 {
                tokio::task::yield_now().await;
            }
            Ok("loaded")
        };
        tokio::spawn(async move { kv.get_or_load("k", loader).await.unwrap() })
    });
    assert_eq!(try_join_all(callers).await.unwrap(), vec!["loaded"; 1000]);
    assert_eq!(loads.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_loaded_value_is_served_until_it_expires() -> Checked {
    let Rig { kv, clock, .. } = Rig::new().await;
    for (wait, offered, served) in [(0, "a", "a"), (9, "b", "a"), (1, "c", "c")] {
        clock.advance(secs(wait));
        assert_eq!(kv.get_or_load("k", || async { Ok(offered) }).ttl(secs(10)).await?, served);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_waiter_takes_over_from_a_loader_that_is_dropped_or_panics() -> Checked {
    for panics in [false, true] {
        let kv = Rig::new().await.kv;
        let (first, second) = (Caller::start(&kv).await, Caller::start(&kv).await);
        if panics {
            drop(first.answer)
        } else {
            first.task.abort()
        }
        assert_eq!(first.task.await.unwrap_err().is_panic(), panics);
        assert_eq!(second.finish("second").await?, "second");
        assert_eq!(kv.require("k").await?, "second");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_error_reaches_every_waiter_as_its_own_type_and_is_not_cached() -> Checked {
    let kv = Rig::new().await.kv;
    let (first, second) = (Caller::start(&kv).await, Caller::start(&kv).await);
    let first = first.tell(Err(io::Error::from(io::ErrorKind::TimedOut).into())).await;
    for failed in [first.await.unwrap(), second.finish("unused").await] {
        let Err(Error::Load(cause)) = failed else { panic!("{failed:?}") };
        assert_eq!(cause.downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::TimedOut);
    }
    assert_eq!(Caller::start(&kv).await.finish("again").await?, "again");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn to_a_strict_caller_a_failing_store_is_an_error_and_not_a_reason_to_load() {
    let Rig { kv, store, .. } = Rig::new().await;
    let _outage = store.fail(gets);
    let strict = kv.get_or_load("k", || async { Ok("v") }).strict().await;
    assert!(matches!(strict, Err(Error::Store(_))));
    assert!(store.get_ref().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_write_during_the_load_wins_even_from_another_handle() -> Checked {
    for same_handle in [true, false] {
        let Rig { kv, service, .. } = Rig::new().await;
        let caller = Caller::start(&kv).await;
        let writer = if same_handle { kv.clone() } else { Kv::new(service) };
        writer.set("k", "written").await?;
        assert_eq!(caller.finish("stale").await?, "written");
        assert_eq!(kv.require("k").await?, "written");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_delete_take_or_clear_during_the_load_wins() -> Checked {
    for removal in ["delete", "take", "clear"] {
        let kv = Rig::new().await.kv;
        let caller = Caller::start(&kv).await;
        match removal {
            "delete" => drop(kv.clone().delete("k").await?),
            "take" => drop(kv.take("k").await?),
            _ => kv.clear().await?,
        }
        assert_eq!(caller.finish("stale").await?, "stale");
        assert_eq!(kv.get("k").await?, None, "{removal}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_caller_after_a_delete_does_not_share_the_older_load() -> Checked {
    let kv = Rig::new().await.kv;
    let early = Caller::start(&kv).await;
    kv.delete("k").await?;
    let late = Caller::start(&kv).await;
    assert_eq!(early.finish("stale").await?, "stale");
    assert_eq!(late.finish("fresh").await?, "fresh");
    assert_eq!(kv.require("k").await?, "fresh");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_delete_waits_for_a_value_on_its_way_to_the_store_even_if_its_caller_left() -> Checked {
    for caller_leaves in [false, true] {
        let (kv, way) = with_slow_way_in();
        let slow = way.hold(sets);
        let storing = Caller::start(&kv).await.tell(Ok("stale")).await;
        if caller_leaves {
            storing.abort();
            settle().await;
        }
        let delete = spawn_delete(&kv);
        settle().await;
        assert!(!delete.is_finished());
        drop(slow);
        assert!(delete.await.unwrap()?);
        assert_eq!(kv.get("k").await?, None);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn writes_behind_a_stalled_loaded_value_are_busy_after_ten_seconds() -> Checked {
    let (kv, way) = with_slow_way_in();
    let slow = way.hold(sets);
    let _storing = Caller::start(&kv).await.tell(Ok("loaded")).await;
    let start = Instant::now();
    assert!(matches!(kv.delete("k").await, Err(Error::Busy)));
    assert!(matches!(kv.clear().await, Err(Error::Busy)));
    assert_eq!(Caller::start(&kv).await.finish("newer").await?, "newer");
    assert_eq!(start.elapsed().as_secs(), 30);
    drop(slow);
    assert!(kv.delete("k").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_waiting_delete_that_is_no_longer_polled_holds_up_no_other() -> Checked {
    let (kv, way) = with_slow_way_in();
    let slow = way.hold(sets);
    let _storing = Caller::start(&kv).await.tell(Ok("loaded")).await;
    let mut neglected = kv.delete("k");
    assert!((&mut neglected).now_or_never().is_none());
    let delete = spawn_delete(&kv);
    settle().await;
    drop(slow);
    assert!(timeout(secs(1), delete).await.unwrap().unwrap()?);
    assert!(!neglected.await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_newer_load_does_not_let_a_delete_overtake_the_older_value() -> Checked {
    let (kv, way) = with_slow_way_in();
    let slow = way.hold(sets);
    let _storing = Caller::start(&kv).await.tell(Ok("stale")).await;
    let abandoned = spawn_delete(&kv);
    let _newer = Caller::start(&kv).await;
    abandoned.abort();
    let delete = spawn_delete(&kv);
    settle().await;
    drop(slow);
    delete.await.unwrap()?;
    settle().await;
    assert_eq!(kv.get("k").await?, None);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn jitter_spreads_deadlines_below_the_ttl() -> Checked {
    let kv = Rig::new().await.kv;
    let typed = kv.keyspace_named::<u8>("typed")?;
    let mut seen = [HashSet::new(), HashSet::new()];
    for id in (0..100).map(|id| id.to_string()) {
        kv.get_or_load(&id, || async { Ok("v") }).jitter(0.5).await?;
        typed.get_or_load(&id, || async { Ok(1) }).ttl(secs(60)).jitter(0.5).await?;
        seen[0].extend(left(&kv, &id).await?);
        seen[1].extend(left(&kv, &format!("typed:{id}")).await?);
    }
    assert!(seen.iter().all(|distinct| distinct.len() > 50));
    assert!(seen.iter().flatten().all(|left| (secs(30)..=secs(60)).contains(left)));
    for share in [-0.1, 1.0, f64::NAN] {
        let refused = kv.get_or_load("k", || async { Ok("v") }).jitter(share).await;
        assert!(matches!(refused, Err(Error::InvalidSetting { .. })));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_keyspace_shares_one_load() -> Checked {
    let kv = Rig::new().await.kv;
    let (counts, loads) = (kv.keyspace_named::<usize>("counts")?, AtomicUsize::new(0));
    let loader = || async {
        settle().await;
        Ok(loads.fetch_add(1, SeqCst))
    };
    let callers = (0..1000).map(|_| counts.get_or_load("k", loader).ttl(secs(5)).into_future());
    assert!(join_all(callers).await.into_iter().all(|count| matches!(count, Ok(0))));
    assert_eq!((loads.load(SeqCst), left(&kv, "counts:k").await?), (1, Some(secs(5))));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn clearing_a_keyspace_overrules_only_its_own_loads() -> Checked {
    let kv = Rig::new().await.kv;
    let (ours, other) = (kv.keyspace_named::<u8>("a")?, kv.keyspace_named::<u8>("ab")?);
    for (loading, kept) in [(&ours, None), (&other, Some(1))] {
        let loader = || async { Ok(ours.clear().await.map(|()| 1)?) };
        assert_eq!(loading.get_or_load("k", loader).await?, 1);
        assert_eq!(loading.get("k").await?, kept);
    }
    Ok(())
}
