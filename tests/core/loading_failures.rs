//! `get_or_load` when the store, the stored value or the loader is at fault.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use futures_util::future::{join_all, pending};
use tokio::time::{Instant, sleep, timeout};
use tower::{BoxError, Layer, timeout::Timeout};
use tower_ttl::{
    Error, Kv, TtlLayer,
    store::{Memory, WhenFull},
    testing::Faulty,
};

use crate::rig::{Checked, Rig, any, gets, left, secs, sets, settle};

async fn load(kv: &Kv, key: &str, value: &'static str) -> Result<Bytes, Error> {
    kv.get_or_load(key, || async { Ok(value) }).await
}

async fn slowly<T>(value: T) -> Result<T, BoxError> {
    sleep(secs(1)).await;
    Ok(value)
}

fn is_cycle(error: &Error) -> bool {
    match error {
        Error::Load(cause) => cause.downcast_ref().is_some_and(is_cycle),
        other => matches!(other, Error::LoadCycle),
    }
}

#[tokio::test(start_paused = true)]
async fn callers_share_one_load_while_the_store_fails() -> Checked {
    for failing in [any, gets, sets] {
        let Rig { kv, store, .. } = Rig::new().await;
        let (typed, loads) = (kv.keyspace_named::<u8>("n")?, AtomicUsize::new(0));
        let _outage = store.fail(failing);
        let count = || loads.fetch_add(1, SeqCst);
        let raw = (0..100).map(|_| kv.get_or_load("k", || slowly(vec![count() as u8])));
        for value in join_all(raw).await {
            assert_eq!(value?, vec![0]);
        }
        let typed =
            (0..100).map(|_| typed.get_or_load("k", || slowly(count() as u8)).into_future());
        for value in join_all(typed).await {
            assert_eq!(value?, 1);
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_value_that_does_not_fit_reaches_its_caller() -> Checked {
    for when_full in [WhenFull::Evict, WhenFull::Refuse] {
        let kv = Rig::over(Memory::bounded(4096, when_full)).await.kv;
        let loader = || async { Ok(vec![7; 8192]) };
        assert_eq!(kv.get_or_load("k", loader).await?, vec![7; 8192]);
        let strict = kv.get_or_load("k", loader).strict().await;
        assert!(matches!(strict, Err(Error::Full | Error::TooLarge { .. })), "{strict:?}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn only_the_strict_callers_of_a_shared_load_get_the_error() -> Checked {
    let Rig { kv, store, .. } = Rig::new().await;
    let _outage = store.fail(sets);
    let call = || kv.get_or_load("k", || slowly("v"));
    let (leader, lenient, waiter) = tokio::join!(call().strict(), call(), call().strict());
    assert!(matches!((leader, waiter), (Err(Error::Store(_)), Err(Error::Store(_)))));
    assert_eq!(lenient?, "v");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn callers_stop_waiting_for_a_failing_store_until_it_answers_again() -> Checked {
    let way = Faulty::new(TtlLayer::new(secs(600)).layer(Memory::new()));
    let kv = Kv::new(Timeout::new(way.clone(), secs(2)));
    kv.set("k", "stored").await?;
    let stall = way.hold(any);
    for _ in 0..3 {
        assert_eq!(load(&kv, "k", "loaded").await?, "loaded");
    }
    let (start, asked) = (Instant::now(), stall.hits());
    for _ in 0..100 {
        assert_eq!(load(&kv, "k", "loaded").await?, "loaded");
    }
    assert_eq!((start.elapsed(), stall.hits() - asked), (secs(0), 1));
    assert!(matches!(kv.get_or_load("k", || slowly("")).strict().await, Err(Error::Timeout)));
    settle().await;
    drop(stall);
    assert_eq!(load(&kv, "k", "loaded").await?, "stored");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_call_that_can_never_work_is_an_error() -> Checked {
    let kv = Rig::new().await.kv;
    assert!(matches!(load(&kv, &"k".repeat(20_000), "v").await, Err(Error::TooLarge { .. })));
    let bare = Kv::new(Memory::new());
    let unenforced = bare.get_or_load("k", || slowly("v")).ttl(secs(1)).await;
    assert!(matches!(unenforced, Err(Error::Unsupported { .. })));
    kv.close().await?;
    assert!(matches!(load(&kv, "k", "v").await, Err(Error::Closed)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stored_value_that_does_not_decode_is_loaded_once_and_replaced() -> Checked {
    let kv = Rig::new().await.kv;
    let (counts, loads) = (kv.keyspace_named::<usize>("n")?, AtomicUsize::new(0));
    kv.set("n:k", "an older layout").ttl(secs(5)).await?;
    let call = || counts.get_or_load("k", || slowly(loads.fetch_add(1, SeqCst)));
    assert!(matches!(call().strict().await, Err(Error::Decode { .. })));
    let loaded = join_all((0..100).map(|_| call().into_future())).await;
    assert!(loaded.iter().all(|count| matches!(count, Ok(0))));
    assert_eq!((counts.require("k").await?, left(&kv, "n:k").await?), (0, Some(secs(60))));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_write_from_elsewhere_wins_over_the_replacement() -> Checked {
    let Rig { kv, service, .. } = Rig::new().await;
    let (counts, elsewhere) = (kv.keyspace_named::<u8>("n")?, Kv::new(service));
    for (written, expected) in [("2", 2), ("undecodable too", 1)] {
        kv.set("n:k", "an older layout").await?;
        let loader = || async { Ok(elsewhere.set("n:k", written).await.map(|()| 1)?) };
        assert_eq!(counts.get_or_load("k", loader).await?, expected);
        assert_eq!(kv.require("n:k").await?, written);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_loaded_value_that_does_not_encode_reaches_its_callers() -> Checked {
    let ratios = Rig::new().await.kv.keyspace_named::<f64>("n")?;
    let call = || ratios.get_or_load("k", || slowly(f64::NAN));
    for ratio in join_all((0..3).map(|_| call().into_future())).await {
        assert!(ratio?.is_nan());
    }
    assert!(matches!(call().strict().await, Err(Error::Encode { .. })));
    assert!(!ratios.has("k").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_loader_that_waits_for_its_own_key_gets_an_error() -> Checked {
    let kv = Rig::new().await.kv;
    let own = kv.get_or_load("k", || async { Ok(load(&kv, "k", "inner").await?) });
    assert!(is_cycle(&timeout(secs(9), own).await.unwrap().unwrap_err()));
    assert_eq!(load(&kv, "k", "later").await?, "later");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn loaders_that_wait_for_each_other_get_an_error_even_across_stores() {
    let stores = [Rig::new().await.kv, Rig::new().await.kv, Rig::new().await.kv];
    let ring = (0..3).map(|index| {
        let next = &stores[(index + 1) % 3];
        stores[index].get_or_load("k", move || async move {
            settle().await;
            Ok(load(next, "k", "inner").await?)
        })
    });
    for result in timeout(secs(9), join_all(ring)).await.unwrap() {
        assert!(is_cycle(&result.unwrap_err()));
    }
}

#[tokio::test(start_paused = true)]
async fn loaders_may_share_another_key() -> Checked {
    let kv = Rig::new().await.kv;
    let base = || kv.get_or_load("base", || slowly(Bytes::from("v")));
    let twice = || async { Ok(tokio::try_join!(base(), base())?.0) };
    let (a, b) = tokio::try_join!(kv.get_or_load("a", twice), kv.get_or_load("b", twice))?;
    assert_eq!([a, b], ["v", "v"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_hung_loader_holds_its_waiters_only_up_to_the_timeout() -> Checked {
    let kv = Rig::new().await.kv;
    let hung = || kv.get_or_load("k", pending::<Result<Bytes, BoxError>>);
    let start = Instant::now();
    let hasty = async { (hung().timeout(secs(1)).await, start.elapsed()) };
    let (leader, (hasty, waited), patient) =
        tokio::join!(biased; hung().timeout(secs(3)), hasty, hung());
    assert!([leader, hasty, patient].iter().all(|result| matches!(result, Err(Error::Timeout))));
    assert_eq!((waited, start.elapsed()), (secs(1), secs(3)));

    let counts = kv.keyspace_named::<u8>("n")?;
    assert!(matches!(counts.get_or_load("k", pending).timeout(secs(1)).await, Err(Error::Timeout)));
    assert_eq!(counts.get_or_load("k", || slowly(1)).timeout(std::time::Duration::MAX).await?, 1);
    Ok(())
}
