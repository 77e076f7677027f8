//! Loads on a store that several instances share.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    future::{join_all, pending, try_join_all},
};
use tokio::time::{Instant, sleep, timeout};
use tower::{BoxError, Layer, ServiceExt};
use tower_ttl::{
    Error, Kv, Request, TtlLayer,
    protocol::{Op, Store},
    store::{Fanout, Memory},
    testing::Faulty,
};

use crate::rig::{
    Checked, about, any, deletes, gets, millis, said_to_be_shared, secs, settle, tokio_time,
};

/// One store that says that it is shared, and each instance's own way to it.
fn instances<const N: usize>() -> ([Kv; N], [Faulty<impl Store>; N], Memory) {
    let memory = Memory::new();
    let shared = said_to_be_shared(memory.clone());
    let service = TtlLayer::new(secs(600)).clock(tokio_time()).layer(shared);
    let ways: [_; N] = std::array::from_fn(|_| Faulty::new(service.clone()));
    (std::array::from_fn(|index| Kv::new(ways[index].clone())), ways, memory)
}

async fn after<T>(seconds: u64, value: T) -> Result<T, BoxError> {
    sleep(secs(seconds)).await;
    Ok(value)
}

async fn failing() -> Result<Bytes, BoxError> {
    Err("the source is down".into())
}

fn atomics(op: &Op) -> bool {
    matches!(op, Op::Atomic(_))
}

#[tokio::test(start_paused = true)]
async fn the_instances_share_one_load_however_long_it_takes() -> Checked {
    let ((kvs, _, memory), loads) = (instances::<3>(), AtomicUsize::new(0));
    let loader = || after(30, vec![loads.fetch_add(1, SeqCst) as u8]);
    let callers = kvs.iter().cycle().take(300).map(|kv| kv.get_or_load("k", loader));
    assert_eq!(try_join_all(callers).await?, vec![vec![0]; 300]);
    assert_eq!(loads.load(SeqCst), 1);
    sleep(secs(12)).await;
    assert_eq!(memory.len(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn another_instance_takes_over_from_one_that_dies_or_gives_up() -> Checked {
    for (dies, within) in [(true, secs(6)), (false, secs(1))] {
        let ([first, second], ways, _) = instances();
        let hung = || pending::<Result<Bytes, BoxError>>();
        let task = tokio::spawn(async move { first.get_or_load("k", hung).await });
        settle().await;
        let _cut_off = dies.then(|| ways[0].hold(any));
        task.abort();
        let taken_over = timeout(within, second.get_or_load("k", || after(0, "second"))).await;
        assert_eq!(taken_over.unwrap()?, "second");
        assert_eq!(second.require("k").await?, "second");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_removal_in_another_instance_overrules_a_load() -> Checked {
    for how in ["delete", "take", "clear", "keyspace", "tagged", "atomic", "rename", "zero ttl"] {
        let ([ours, theirs], ..) = instances();
        let loader = || async {
            match how {
                "delete" => assert!(!theirs.delete("n:k").await?),
                "take" => assert_eq!(theirs.take("n:k").await?, None),
                "clear" => theirs.clear().await?,
                "keyspace" => theirs.keyspace_named::<u8>("n")?.clear().await?,
                "tagged" => assert_eq!(theirs.delete_tagged("t").await?, 0),
                "atomic" => assert!(theirs.atomic().with(theirs.delete("n:k")).await?),
                "rename" => {
                    theirs.set("n:k", "written").await?;
                    theirs.rename("n:k", "elsewhere").await?;
                }
                _ => theirs.set("n:k", "written").ttl(secs(0)).await?,
            }
            Ok("old")
        };
        assert_eq!(ours.get_or_load("n:k", loader).tag("t").await?, "old");
        assert_eq!(ours.get("n:k").await?, None, "{how}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_write_in_another_instance_wins_over_a_load() -> Checked {
    let ([ours, theirs], ..) = instances();
    let loader = || async { Ok(theirs.set("k", "written").await.map(|()| "old")?) };
    assert_eq!(ours.get_or_load("k", loader).await?, "written");
    assert_eq!(ours.require("k").await?, "written");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_value_that_is_stored_in_the_middle_of_a_delete_does_not_stay() -> Checked {
    let ([ours, theirs], ways, _) = instances();
    let slow_look = ways[1].hold(gets);
    let (loaded, deleted, ()) =
        tokio::join!(ours.get_or_load("k", || after(1, "old")), theirs.delete("k"), async {
            sleep(secs(2)).await;
            drop(slow_look);
        });
    assert_eq!((loaded?, deleted?, ours.get("k").await?), ("old".into(), false, None));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_removal_that_ends_a_record_leaves_a_value_that_was_written_after_it() -> Checked {
    let ([ours, theirs], ways, _) = instances();
    ours.get_or_load("k", || after(1, "loaded")).await?;
    let slow_look = ways[1].hold(gets);
    let (taken, claimed) = tokio::join!(theirs.take("k"), async {
        sleep(secs(1)).await;
        let claimed = ours.set("k", "written").if_absent().await;
        drop(slow_look);
        claimed
    });
    assert_eq!((taken?.unwrap(), claimed?), ("loaded".into(), true));
    assert_eq!(ours.require("k").await?, "written");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_store_without_atomic_writes_shares_and_overrules_loads_too() -> Checked {
    let ([_, theirs], ways, _) = instances();
    let refuse = |request: Request| match atomics(&request.op) {
        true => Op::Due { now: tower_ttl::protocol::Timestamp::EPOCH }.into(),
        false => request,
    };
    let ours = Kv::new(ways[0].clone().map_request(refuse));
    assert_eq!(ours.get_or_load("stored", || after(1, "v")).await?, "v");
    assert_eq!(theirs.require("stored").await?, "v");

    let slow = ways[0].hold(|op| op.guard().is_some() && !deletes(op) && about("k")(op));
    let (loaded, deleted) = tokio::join!(ours.get_or_load("k", || after(1, "old")), async {
        sleep(secs(2)).await;
        theirs.delete("k").await.inspect(|_| drop(slow))
    });
    assert_eq!((loaded?, deleted?, ours.get("k").await?), ("old".into(), false, None));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_caller_after_a_delete_elsewhere_does_not_get_the_older_load() -> Checked {
    let ([ours, theirs], ..) = instances();
    let late = async {
        sleep(secs(1)).await;
        theirs.delete("k").await?;
        ours.get_or_load("k", || after(1, "new")).await
    };
    let (early, late) = tokio::try_join!(ours.get_or_load("k", || after(3, "old")), late)?;
    assert_eq!([early, late, theirs.require("k").await?], ["old", "new", "new"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_load_in_progress_is_invisible() -> Checked {
    let ([ours, theirs], ..) = instances();
    let loader = || async {
        assert!(!theirs.has("k").await? && theirs.ttl("k").await?.is_none());
        assert_eq!(theirs.keys("").await?.count().await, 0);
        assert_eq!(theirs.tagged("t").await?.count().await, 0);
        assert_eq!(theirs.increment("k", 1).await?.value(), 1);
        Ok("loaded")
    };
    assert_eq!(ours.get_or_load("k", loader).tag("t").await?, "1");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_hit_is_one_request() -> Checked {
    let ([kv], ways, _) = instances();
    kv.get_or_load("k", || after(0, "v")).stale_if_error(secs(60)).await?;
    settle().await;
    let requests = ways[0].count(any);
    kv.get_or_load("k", failing).stale_if_error(secs(60)).await?;
    assert_eq!(requests.hits(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_another_instance_ends_at_the_timeout() {
    let ([ours, theirs], ..) = instances();
    let start = Instant::now();
    let hasty = async {
        let waited = ours.get_or_load("k", || after(0, "ours")).timeout(secs(2)).await;
        assert!(matches!(waited, Err(Error::Timeout)) && start.elapsed() < secs(3));
    };
    tokio::join!(biased; theirs.get_or_load("k", || after(9, "theirs")), hasty).0.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_loader_that_waits_for_itself_through_another_instance_does_not_hang() -> Checked {
    let ([ours, theirs], ..) = instances();
    let inner = || async { Ok(theirs.get_or_load("k", || after(0, "inner")).await?) };
    assert_eq!(timeout(secs(11), ours.get_or_load("k", inner)).await.unwrap()?, "inner");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_failing_source_is_asked_once_for_all_instances_until_a_delete_ends_the_stale_value()
-> Checked {
    let ((kvs, ..), tries) = (instances::<3>(), AtomicUsize::new(0));
    kvs[0].get_or_load("k", || after(0, "old")).ttl(secs(1)).stale_if_error(secs(60)).await?;
    sleep(secs(2)).await;
    let loader = || async {
        tries.fetch_add(1, SeqCst);
        sleep(millis(50)).await;
        failing().await
    };
    let call = |index: usize| kvs[index % 2].get_or_load("k", loader).stale_if_error(secs(60));
    assert_eq!(try_join_all((0..100).map(call)).await?, vec!["old"; 100]);
    assert_eq!(tries.load(SeqCst), 1);
    assert!(!kvs[2].delete("k").await?);
    assert!(matches!(call(0).await, Err(Error::Load(_))));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_instances_share_one_refresh() -> Checked {
    static LOADS: AtomicUsize = AtomicUsize::new(0);
    let (kvs, ..) = instances::<3>();
    let loader = || after(1, vec![LOADS.fetch_add(1, SeqCst) as u8]);
    for (wait, served) in [(0, 0), (6, 0), (2, 1)] {
        sleep(secs(wait)).await;
        let calls =
            kvs.iter().map(|kv| kv.get_or_load("k", loader).ttl(secs(10)).refresh_ahead(0.5));
        assert_eq!(try_join_all(calls).await?, vec![vec![served]; 3]);
    }
    assert_eq!(LOADS.load(SeqCst), 2);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn overlapping_batches_load_each_key_once() {
    let ((kvs, ..), loads) = (instances::<3>(), &AtomicUsize::new(0));
    let pages = kvs.iter().cycle().take(9).enumerate().map(|(page, kv)| async move {
        let keys = Vec::from_iter((0..200).map(|item| ((page * 70 + item) % 300).to_string()));
        let values = kv.get_many_or_load(&keys, |missing| {
            loads.fetch_add(missing.len(), SeqCst);
            after(1, missing.into_iter().map(|key| (key.clone(), key.to_vec())))
        });
        let expected = Vec::from_iter(keys.iter().cloned().map(|key| Some(Bytes::from(key))));
        assert_eq!(values.await.unwrap(), expected);
    });
    timeout(secs(2), join_all(pages)).await.unwrap();
    assert_eq!(loads.load(SeqCst), 300);
}

#[tokio::test(start_paused = true)]
async fn hits_in_a_front_tier_do_not_hide_that_the_store_behind_it_is_down() -> Checked {
    let back = Faulty::new(Memory::new());
    let slow_back = tower::timeout::Timeout::new(back.clone(), secs(2));
    let tiers = Fanout::new().target("front", Memory::new()).target("back", slow_back);
    let kv = Kv::new(TtlLayer::new(secs(600)).layer(tiers));
    kv.set("hot", "v").await?;
    let _outage = back.hold(any);
    let mut waits = 0;
    for cold in 0..20 {
        let start = Instant::now();
        kv.get_or_load("hot", || after(0, "v")).await?;
        kv.get_or_load(cold.to_string(), || after(0, "v")).await?;
        waits += usize::from(start.elapsed() >= secs(1));
    }
    assert!(waits <= 3, "{waits}");
    Ok(())
}
