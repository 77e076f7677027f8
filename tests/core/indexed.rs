//! Services that share an indexed store, and a store whose clock is not theirs.

use futures_util::StreamExt;
use tokio::time::{sleep, timeout};
use tower::Layer;
use tower_ttl::{
    Events, Expiry, Kv, TtlLayer,
    protocol::{Op, SharedClock, Store},
    testing::{Faulty, ManualClock},
};

use crate::{
    indexed_store::indexed_store,
    rig::{Checked, at, left, millis, secs, settle},
};

/// A service whose own clock stands at `seconds`.
fn service(store: &impl Store, seconds: u64) -> Kv {
    let layer = TtlLayer::new(secs(10)).clock(ManualClock::new(at(seconds)));
    Kv::new(layer.events(Events::on_startup()).layer(store.clone()))
}

fn store_with_clock() -> (Faulty<impl Store>, ManualClock) {
    let clock = ManualClock::new(at(5000));
    (Faulty::new(indexed_store(Some(SharedClock::new(clock.clone())))), clock)
}

#[tokio::test(start_paused = true)]
async fn a_service_reclaims_and_reports_the_entries_of_an_ended_one_within_a_second() -> Checked {
    let (store, clock) = (indexed_store(None), ManualClock::new(at(0)));
    let layer = TtlLayer::new(secs(10)).clock(clock.clone()).events(Events::on_startup());
    let [ended, survivor] = [(); 2].map(|()| Kv::new(layer.layer(store.clone())));
    let events = survivor.expirations().group("cleanup").await?;
    let keys = Vec::from_iter((0..1000).map(|n| format!("k{n:03}")));
    for key in &keys {
        ended.set(key, key.clone()).await?;
    }
    drop(ended);
    clock.advance(secs(10));

    let reported = timeout(secs(1), events.take(keys.len()).collect::<Vec<_>>()).await;
    for (event, key) in reported.expect("a second is enough").into_iter().zip(&keys) {
        let event = event?;
        assert!(event.key() == key && event.value().is_some_and(|value| value == key));
    }
    assert_eq!(Kv::new(store).keys("").await?.count().await, 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn services_whose_clocks_are_wrong_agree_on_the_stores_time() -> Checked {
    let (store, clock) = store_with_clock();
    let (behind, ahead) = (service(&store, 0), service(&store, 9000));
    let mut events = behind.expirations().await?;
    behind.set("a", "x").await?;
    ahead.set("b", "x").await?;
    clock.advance(secs(10) - millis(1));
    sleep(secs(2)).await;
    for (kv, key) in [(&ahead, "a"), (&behind, "b")] {
        assert_eq!(left(kv, key).await?, Some(millis(1)));
        assert_eq!(kv.keys("").await?.count().await, 2);
    }
    clock.advance(millis(1));
    assert_eq!(behind.get("b").await?, None);
    for _ in 0..2 {
        let event = timeout(secs(1), events.next()).await.expect("an event is due").unwrap()?;
        assert_eq!(event.expires_at(), at(5010));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_arrives_after_the_deadline_revives_nothing() -> Checked {
    let (store, clock) = store_with_clock();
    let kv = service(&store, 0);
    kv.set("a", "x").await?;
    let held = store.hold(|op| matches!(op, Op::Commit(commit) if !commit.puts.is_empty()));
    let persist = tokio::spawn({
        let kv = kv.clone();
        async move { kv.expire("a", Expiry::Never).await }
    });
    settle().await;
    assert_eq!(held.hits(), 1);
    clock.advance(secs(10));
    drop(held);
    assert!(!persist.await.unwrap()?);
    assert_eq!(kv.get("a").await?, None);
    Ok(())
}
