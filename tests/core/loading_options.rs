//! `stale_if_error`, `refresh_ahead` and `get_many_or_load`, in one instance.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use bytes::Bytes;
use futures_util::{StreamExt, future::pending};
use tokio::time::{Instant, sleep};
use tower::{BoxError, Layer};
use tower_ttl::{
    Error, Events, Kv, TtlLayer,
    store::{Codec, CodecLayer, Memory},
};

use crate::rig::{Checked, Rig, left, millis, secs, settle, tokio_time};

async fn load(kv: &Kv, source: Result<&'static str, &'static str>) -> Result<Bytes, Error> {
    let loader = || async { Ok(source?) };
    kv.get_or_load("k", loader).ttl(secs(10)).tag("t").stale_if_error(secs(30)).await
}

#[tokio::test(start_paused = true)]
async fn a_failed_load_gives_the_last_value_until_its_grace_is_over() -> Checked {
    let Rig { kv, clock, store, .. } = Rig::new().await;
    load(&kv, Ok("old")).await?;
    clock.advance(secs(10));
    assert_eq!(load(&kv, Err("down")).await?, "old");
    assert_eq!(load(&kv, Ok("not asked, as the source rests")).await?, "old");
    assert!(!kv.has("k").await? && kv.keys("").await?.count().await == 0);
    clock.advance(millis(29_999));
    assert_eq!(load(&kv, Err("down")).await?, "old");
    clock.advance(millis(1));
    assert!(matches!(load(&kv, Err("down")).await, Err(Error::Load(_))));
    clock.advance(secs(10));
    kv.sweep().await?;
    assert!(store.get_ref().is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_source_that_recovers_replaces_the_stale_value() -> Checked {
    let Rig { kv, clock, .. } = Rig::new().await;
    for (wait, source, served) in
        [(0, Ok("old"), "old"), (10, Err(""), "old"), (1, Ok("new"), "new"), (10, Err(""), "new")]
    {
        clock.advance(secs(wait));
        assert_eq!(load(&kv, source).await?, served);
    }
    let unwilling = kv.get_or_load("k", || async { Err::<Bytes, _>("down".into()) }).await;
    assert!(matches!(unwilling, Err(Error::Load(_))));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_load_that_times_out_gives_the_stale_value_in_a_keyspace() -> Checked {
    let Rig { kv, clock, .. } = Rig::new().await;
    let counts = kv.keyspace_named::<u8>("n")?;
    counts.get_or_load("k", || async { Ok(7) }).stale_if_error(secs(30)).await?;
    clock.advance(secs(61));
    let hung = counts.get_or_load("k", pending).timeout(secs(2)).stale_if_error(secs(30));
    assert_eq!(hung.await?, 7);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_delete_or_a_write_ends_the_stale_value() -> Checked {
    for how in ["delete", "tagged", "clear", "set"] {
        for wait in [0, 10] {
            let Rig { kv, clock, .. } = Rig::new().await;
            load(&kv, Ok("old")).await?;
            clock.advance(secs(wait));
            match how {
                "delete" => assert_eq!(kv.delete("k").await?, wait == 0),
                "tagged" => assert_eq!(kv.delete_tagged("t").await?, u64::from(wait == 0)),
                "clear" => kv.clear().await?,
                _ => kv.set("k", "written").ttl(secs(1)).await?,
            }
            clock.advance(secs(10));
            assert!(matches!(load(&kv, Err("down")).await, Err(Error::Load(_))), "{how}");
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_value_that_is_kept_makes_one_event_at_its_deadline() -> Checked {
    let layer = TtlLayer::new(secs(60)).clock(tokio_time()).events(Events::on_startup());
    let kv = Kv::new(layer.layer(Memory::new()));
    let (mut events, start) = (kv.expirations().await?, Instant::now());
    load(&kv, Ok("old")).await?;
    assert_eq!(events.next().await.unwrap()?.key(), "k");
    assert_eq!(start.elapsed().as_secs(), 10);
    assert!(tokio::time::timeout(secs(60), events.next()).await.is_err());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_hit_past_the_share_starts_one_load_that_nobody_waits_for() -> Checked {
    let Rig { kv, clock, .. } = Rig::new().await;
    let (counts, loads) = (kv.keyspace_named::<usize>("n")?, Arc::new(AtomicUsize::new(0)));
    let read = async || {
        let loads = Arc::clone(&loads);
        let loader = || async move {
            sleep(secs(3)).await;
            Ok(loads.fetch_add(1, SeqCst))
        };
        counts.get_or_load("k", loader).refresh_ahead(0.75).await
    };
    assert_eq!(read().await?, 0);
    for (wait, loaded) in [(44, 1), (1, 2)] {
        clock.advance(secs(wait));
        for _ in 0..25 {
            let start = Instant::now();
            assert_eq!((read().await?, start.elapsed()), (0, secs(0)));
            sleep(millis(100)).await;
        }
        sleep(secs(5)).await;
        assert_eq!(loads.load(SeqCst), loaded);
    }
    assert_eq!((read().await?, left(&kv, "n:k").await?), (1, Some(secs(60))));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_refresh_that_fails_or_is_overruled_stores_nothing() -> Checked {
    static TRIES: AtomicUsize = AtomicUsize::new(0);
    let Rig { kv, clock, .. } = Rig::new().await;
    kv.set("k", "old").await?;
    clock.advance(secs(40));
    let failing = || async { Err::<Bytes, _>(TRIES.fetch_add(1, SeqCst).to_string().into()) };
    for _ in 0..10 {
        assert_eq!(kv.get_or_load("k", failing).refresh_ahead(0.5).await?, "old");
        settle().await;
    }
    assert_eq!(TRIES.load(SeqCst), 1);

    sleep(secs(1)).await;
    let deleting = kv.clone();
    let loader = || async move { Ok(deleting.delete("k").await.map(|_| "outdated")?) };
    assert_eq!(kv.get_or_load("k", loader).refresh_ahead(0.5).await?, "old");
    settle().await;
    assert_eq!(kv.get("k").await?, None);
    for share in [0.0, 1.0, f64::NAN] {
        let refused = kv.get_or_load("k", failing).refresh_ahead(share).await;
        assert!(matches!(refused, Err(Error::InvalidSetting { .. })));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_batch_asks_once_for_what_is_missing_or_does_not_decode() -> Checked {
    let kv = Rig::new().await.kv;
    let (numbers, mut asked) = (kv.keyspace_named::<f64>("n")?, Vec::new());
    numbers.set("1", &10.0).await?;
    kv.set("n:2", "an older layout").await?;
    let ids = ["1", "2", "3", "none", "3", "inf"];
    let values = numbers.get_many_or_load(ids, |missing| {
        asked.push(missing.clone());
        async { Ok(missing.into_iter().filter_map(|id| Some((id.clone(), id.parse().ok()?)))) }
    });
    let expected = [Some(10.0), Some(2.0), Some(3.0), None, Some(3.0), Some(f64::INFINITY)];
    assert_eq!(values.ttl(secs(5)).await?, expected);
    assert_eq!(asked, [["2", "3", "none", "inf"]]);
    assert_eq!((left(&kv, "n:2").await?, numbers.has("none").await?), (Some(secs(5)), false));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_batch_and_single_loads_share_keys_and_take_over_from_each_other() -> Checked {
    let kv = Rig::new().await.kv;
    let batch = kv.get_many_or_load(["given up", "found", "absent"], |missing| async move {
        sleep(secs(2)).await;
        Ok(missing.into_iter().filter(|key| *key != "absent").map(|key| (key, "batch")))
    });
    let hung = kv.get_or_load("given up", pending::<Result<Bytes, BoxError>>);
    let single = |key| kv.get_or_load(key, || async { Ok("single") });
    let singles = async {
        settle().await;
        tokio::try_join!(single("found"), single("absent"))
    };
    let (_, batch, singles) =
        tokio::join!(biased; tokio::time::timeout(secs(1), hung), batch.into_future(), singles);
    assert_eq!(batch?, [Some("batch".into()), Some("batch".into()), None]);
    assert_eq!(singles?, ("batch".into(), "single".into()));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_batch_whose_loader_fails_gives_stale_values_or_the_error() -> Checked {
    let Rig { kv, clock, .. } = Rig::new().await;
    load(&kv, Ok("old")).await?;
    clock.advance(secs(10));
    let failing = |_| async { Err::<[(&str, &str); 0], BoxError>("down".into()) };
    let batch = |keys: &[&str]| kv.get_many_or_load(keys, failing).stale_if_error(secs(30));
    assert_eq!(batch(&["k"]).await?, [Some("old".into())]);
    assert!(matches!(batch(&["k", "new"]).await, Err(Error::Load(_))));
    assert!(batch(&[]).await?.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_damaged_value_is_loaded_again_and_replaced() -> Checked {
    struct Checksum;
    impl Codec for Checksum {
        fn encode(&self, plain: Bytes) -> Result<Bytes, BoxError> {
            Ok([b"ok:", &plain[..]].concat().into())
        }
        fn decode(&self, stored: Bytes) -> Result<Bytes, BoxError> {
            Ok(stored.slice_ref(stored.strip_prefix(b"ok:").ok_or("no checksum")?))
        }
    }
    let (layer, memory) = (TtlLayer::new(secs(60)), Memory::new());
    let kv = Kv::new(layer.layer(CodecLayer::new(Checksum).layer(memory.clone())));
    Kv::new(memory).set("k", "garbage").await?;
    let call = || kv.get_or_load("k", || async { Ok("loaded") });
    assert!(matches!(call().strict().await, Err(Error::Damaged { .. })));
    assert_eq!([call().await?, kv.require("k").await?], ["loaded", "loaded"]);
    Ok(())
}
