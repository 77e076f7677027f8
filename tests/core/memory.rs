use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use tower_ttl::{
    Error, Expiry, Key,
    store::{Memory, WhenFull},
};

use crate::rig::{Checked, Rig, at, body, idle, left, secs};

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
async fn large_values_and_chunks_are_not_copied() -> Checked {
    let json = Bytes::from(format!("{:?}", vec![1; 400_000]));
    for memory in [Memory::new(), Memory::bounded(8 << 20, WhenFull::Evict)] {
        let rig = Rig::over(memory).await;
        for expiry in [Expiry::Never, secs(10).into(), idle(10)] {
            rig.kv.set("a", json.clone()).ttl(expiry).await?;
            rig.clock.advance(secs(1));
            assert_eq!(rig.kv.require("a").await?.as_ptr(), json.as_ptr());
            rig.kv.rename("a", "b").await?;
            assert_eq!(rig.kv.take("b").await?.unwrap().as_ptr(), json.as_ptr());
        }
        let chunks = [json.slice(..600_000), json.slice(600_000..)];
        rig.kv.set_stream("a", stream::iter(chunks.clone().map(Ok::<_, Error>))).await?;
        let read: Vec<Bytes> = rig.kv.stream("a").await?.unwrap().try_collect().await?;
        assert!(read.iter().map(|c| c.as_ptr_range()).eq(chunks.iter().map(|c| c.as_ptr_range())));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_small_value_or_chunk_does_not_keep_its_buffer_alive() -> Checked {
    let bounded = [WhenFull::Evict, WhenFull::Refuse].map(|full| Memory::bounded(1 << 20, full));
    for memory in bounded.into_iter().chain([Memory::new()]) {
        let rig = Rig::over(memory).await;
        let long = "x".repeat(100_000);
        for text in ["", "plain", "{", "{}", r#" {"json": 1} "#, &long] {
            let buffer: Arc<[u8]> = [text.as_bytes(), &[0; 1 << 20]].concat().into();
            let slice = || Bytes::from_owner(Arc::clone(&buffer)).slice(..text.len());
            rig.raw.set("raw", slice()).await?;
            rig.kv.set("never", slice()).ttl(Expiry::Never).await?;
            rig.kv.set("fixed", slice()).await?;
            rig.kv.set("idle", slice()).ttl(idle(10)).await?;
            rig.kv.set_stream("stream", stream::iter([Ok::<_, Error>(slice())])).await?;
            assert_eq!(Arc::strong_count(&buffer), 1, "{} bytes", text.len());
            for key in ["raw", "never", "fixed", "idle", "stream"] {
                assert_eq!(rig.kv.require(key).await?, text, "{key}");
            }
            assert_eq!(left(&rig.kv, "fixed").await?, Some(secs(60)));
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_value_keeps_its_own_allocation_only_if_it_fills_it() -> Checked {
    let rig = Rig::new().await;
    for (capacity, kept) in [(2000, true), (1 << 20, false)] {
        let mut value = Vec::with_capacity(capacity);
        value.extend([7; 2000]);
        let address = value.as_ptr();
        rig.raw.set("a", value).await?;
        assert_eq!(rig.raw.require("a").await?.as_ptr() == address, kept);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn tiny_chunks_are_joined_in_order() -> Checked {
    let rig = Rig::new().await;
    let whole = Bytes::from_iter((0..100_000_u32).map(|n| (n % 251) as u8));
    let tiny = |n| [whole.slice(n..=n), Bytes::new()];
    let middle = [whole.slice(40_000..60_000)];
    let chunks = (0..40_000).flat_map(tiny).chain(middle).chain((60_000..100_000).flat_map(tiny));
    rig.kv.set_stream("a", stream::iter(Vec::from_iter(chunks.map(Ok::<_, Error>)))).await?;
    let read: Vec<Bytes> = rig.kv.stream("a").await?.unwrap().try_collect().await?;
    assert!(read.len() <= 7, "{} chunks", read.len());
    assert_eq!(read.concat(), whole);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stream_counts_its_handle_against_the_bound() -> Checked {
    let rig = Rig::over(Memory::bounded(1 + 2 + 256, WhenFull::Refuse)).await;
    assert!(matches!(rig.kv.set_stream("a", body(&["x", "y", "z"])).await, Err(Error::Full)));
    rig.kv.set_stream("a", body(&["x", "y"])).await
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
