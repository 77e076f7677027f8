use std::collections::BTreeSet;

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use tower_ttl::{
    Error, Expiry, Key,
    store::{Memory, WhenFull},
};

use crate::rig::{Checked, Rig, at, idle, left, secs};

/// A value that, under a key of four bytes, counts `weight` against a bound.
fn weighing(weight: usize) -> Bytes {
    vec![7; weight - 4 - 64].into()
}

/// A store of 10,000 bytes, after `count` writes of 1,000.
async fn filled(when_full: WhenFull, count: usize) -> Result<Rig, Error> {
    let rig = Rig::over(Memory::bounded(10_000, when_full)).await;
    for n in 0..count {
        rig.kv.set(format!("{n:04}"), weighing(1000)).await?;
    }
    Ok(rig)
}

#[tokio::test(start_paused = true)]
async fn a_full_store_that_refuses_changes_nothing() -> Checked {
    let rig = filled(WhenFull::Refuse, 10).await?;
    assert!(matches!(rig.kv.set("more", "").await, Err(Error::Full)));
    assert!(matches!(rig.kv.set("0000", weighing(1001)).ttl(secs(1)).await, Err(Error::Full)));
    assert_eq!(left(&rig.kv, "0000").await?, Some(secs(60)));
    assert_eq!((rig.store.get_ref().len(), rig.records()), (10, 10));
    rig.kv.set("0000", weighing(1000)).await?;
    rig.kv.delete("0001").await?;
    rig.kv.set("more", weighing(1000)).await
}

#[tokio::test(start_paused = true)]
async fn expired_entries_take_no_room() -> Checked {
    let rig = filled(WhenFull::Refuse, 10).await?;
    rig.clock.set(at(60));
    rig.kv.set("huge", weighing(10_000)).await?;
    assert_eq!(rig.store.get_ref().len(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_store_that_evicts_keeps_its_bound_and_the_records_follow() -> Checked {
    let rig = filled(WhenFull::Evict, 1000).await?;
    assert!(rig.kv.set("last", weighing(3000)).if_absent().await?);
    assert!(rig.kv.has("last").await?);
    let stored = rig.store.get_ref().len();
    assert!((2..=8).contains(&stored), "{stored} entries");
    assert_eq!(rig.records(), stored);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn what_could_never_fit_is_refused_and_the_old_value_stays() -> Checked {
    for when_full in [WhenFull::Evict, WhenFull::Refuse] {
        let rig = filled(when_full, 1).await?;
        let endless = stream::repeat(Ok::<_, Error>(weighing(1000)));
        assert!(matches!(rig.kv.set_stream("0000", endless).await, Err(Error::Full)));
        assert!(matches!(rig.kv.set("0000", weighing(10_001)).await, Err(Error::Full)));
        assert_eq!(rig.kv.require("0000").await?, weighing(1000));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn values_and_chunks_are_not_copied() -> Checked {
    let json = Bytes::from(format!("{:?}", vec![1; 1000]));
    for memory in [Memory::new(), Memory::bounded(1 << 20, WhenFull::Evict)] {
        let rig = Rig::over(memory).await;
        for expiry in [Expiry::Never, secs(10).into(), idle(10)] {
            rig.kv.set("a", json.clone()).ttl(expiry).await?;
            rig.clock.advance(secs(1));
            assert_eq!(rig.kv.require("a").await?.as_ptr(), json.as_ptr());
            rig.kv.rename("a", "b").await?;
            assert_eq!(rig.kv.take("b").await?.unwrap().as_ptr(), json.as_ptr());
        }
        let chunks = [json.slice(..10), json.slice(10..)];
        rig.kv.set_stream("a", stream::iter(chunks.clone().map(Ok::<_, Error>))).await?;
        let read: Vec<Bytes> = rig.kv.stream("a").await?.unwrap().try_collect().await?;
        assert!(read.iter().map(|c| c.as_ptr_range()).eq(chunks.iter().map(|c| c.as_ptr_range())));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_prefix_that_is_listed_again_and_again_follows_every_change() -> Checked {
    let (rig, mut rng) = (Rig::new().await, fastrand::Rng::with_seed(3));
    let mut stored = BTreeSet::new();
    for _ in 0..100 {
        for _ in 0..rng.usize(..100) {
            let key = rng.u16(..2000).to_string();
            if rng.u8(..3) == 0 {
                assert_eq!(rig.kv.delete(&key).await?, stored.remove(&key));
            } else {
                rig.kv.set(&key, "x").await?;
                stored.insert(key);
            }
        }
        let prefix = rng.u8(1..20).to_string();
        let mut listed: Vec<Key> = rig.kv.keys(&prefix).await?.try_collect().await?;
        listed.sort();
        assert_eq!(listed, Vec::from_iter(stored.iter().filter(|key| key.starts_with(&prefix))));
    }
    Ok(())
}
