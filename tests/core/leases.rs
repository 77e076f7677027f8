//! Leases, on a clock that follows Tokio's paused time.

use std::time::{Duration, SystemTime};

use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep};
use tower::Layer;
use tower_ttl::{
    Clock, Error, Expiry, Kv, TtlLayer,
    client::Lease,
    protocol::{Op, Store},
    store::Memory,
    testing::Faulty,
};

use crate::rig::{Checked, any, at, millis, secs, settle};

const LENGTH: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Paused(Instant);

impl Clock for Paused {
    fn now(&self) -> SystemTime {
        at(0) + self.0.elapsed()
    }
}

fn layer() -> TtlLayer {
    TtlLayer::new(Expiry::Never).clock(Paused(Instant::now()))
}

/// Two instances on one store. The first one's way to it can be made to fail.
async fn instances(layer: TtlLayer) -> (Kv, Faulty<Memory>, Kv) {
    let store = Faulty::new(Memory::new());
    let other = over(&layer, store.get_ref().clone());
    let first = over(&layer, store.clone());
    settle().await;
    (first, store, other)
}

fn over(layer: &TtlLayer, store: impl Store) -> Kv {
    Kv::new(layer.layer(store))
}

async fn acquire(kv: &Kv) -> Result<Lease, Error> {
    Ok(kv.lease("job", LENGTH).await?.expect("nobody has the lease"))
}

/// Asks until it gets the lease, which `old` must have known of for a while by then.
async fn succeed(old: &Lease, kv: &Kv) -> Result<Lease, Error> {
    let mut lost_at = None;
    loop {
        if old.lost().now_or_never().is_some() {
            lost_at.get_or_insert_with(Instant::now);
        }
        if let Some(new) = kv.lease("job", LENGTH).await? {
            assert!(lost_at.is_some_and(|lost| lost.elapsed() >= millis(200)));
            assert!(new.fence() > old.fence());
            return Ok(new);
        }
        sleep(millis(50)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_held_for_many_lengths() -> Checked {
    let (kv, _, other) = instances(layer()).await;
    let lease = acquire(&kv).await?;
    for _ in 0..300 {
        sleep(secs(1)).await;
        assert!(!lease.is_lost() && other.lease("job", LENGTH).await?.is_none());
    }
    assert!(lease.release().await?);
    acquire(&other).await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn a_lease_outlasts_a_short_outage() -> Checked {
    let (kv, store, _) = instances(layer()).await;
    let lease = acquire(&kv).await?;
    let outage = store.fail(any);
    sleep(secs(24)).await;
    drop(outage);
    sleep(2 * LENGTH).await;
    assert!(!lease.is_lost() && lease.release().await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_is_cut_off_learns_of_it_before_the_next_one_begins() -> Checked {
    for way in 0..4 {
        let (kv, store, other) = instances(layer()).await;
        let old = acquire(&kv).await?;
        sleep(secs(15)).await;
        let renewals = |op: &Op| matches!(op, Op::Set { .. });
        let cut = match way {
            0 => store.fail(any),
            1 => store.hold(any),
            2 => store.lose_reply(renewals),
            _ => store.hold_reply(renewals),
        };
        let new = succeed(&old, &other).await?;
        drop(cut);
        sleep(LENGTH).await;
        assert!(old.is_lost() && !old.release().await?);
        assert!(!new.is_lost() && new.release().await?);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_renewal_counts_from_when_it_was_sent() -> Checked {
    let (kv, store, other) = instances(layer()).await;
    let old = acquire(&kv).await?;
    let slow = store.hold_reply(|op| matches!(op, Op::Set { .. }));
    sleep(secs(25)).await;
    let _cut = store.fail(|op| matches!(op, Op::Set { .. }));
    drop(slow);
    succeed(&old, &other).await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_max_ttl_cuts_short_is_renewed_and_lost_by_that_length() -> Checked {
    let (kv, store, other) = instances(layer().max_ttl(secs(4))).await;
    let old = acquire(&kv).await?;
    sleep(2 * LENGTH).await;
    assert!(!old.is_lost() && other.lease("job", LENGTH).await?.is_none());
    let _cut = store.fail(any);
    succeed(&old, &other).await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_dropped_is_released_at_once_and_renewed_no_more() -> Checked {
    let (kv, store, other) = instances(layer()).await;
    drop(acquire(&kv).await?);
    settle().await;
    assert!(!other.has("job").await?);
    let writes = store.count(|op| matches!(op, Op::Set { .. }));
    sleep(2 * LENGTH).await;
    assert_eq!(writes.hits(), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_or_fails_midway_keeps_nobody_out() -> Checked {
    let (kv, store, other) = instances(layer()).await;
    let claims = |op: &Op| matches!(op, Op::Set { key, .. } if key == "job");
    let slow = store.hold_reply(claims);
    tokio::select! {
        _ = kv.lease("job", LENGTH) => panic!("the store has not answered"),
        () = slow.reached() => drop(slow),
    }
    settle().await;
    assert!(acquire(&other).await?.release().await?);

    let _lost = store.lose_reply(claims);
    assert!(kv.lease("job", LENGTH).await.is_err());
    settle().await;
    acquire(&other).await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn fences_grow_across_restarts_even_of_a_store_that_loses_everything() -> Checked {
    let (layer, mut memory, mut last) = (layer(), Memory::new(), 0);
    for restart in 0..6 {
        if restart % 2 == 1 {
            memory = Memory::new();
        }
        let kv = over(&layer, memory.clone());
        for _ in 0..50 {
            let lease = acquire(&kv).await?;
            assert!(lease.fence() > last);
            last = lease.fence();
            lease.release().await?;
        }
        sleep(millis(1)).await;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn nothing_is_left_behind_for_each_key() -> Checked {
    let (kv, store, _) = instances(layer()).await;
    for n in 0..100 {
        kv.lease(n.to_string(), LENGTH).await?.expect("nobody has it").release().await?;
    }
    assert_eq!((store.get_ref().len(), kv.keys("").await?.count().await), (1, 0));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_length_that_is_too_short_is_refused_and_none_is_too_long() -> Checked {
    let (kv, store, _) = instances(layer()).await;
    for length in [Duration::ZERO, millis(9)] {
        assert!(matches!(kv.lease("job", length).await, Err(Error::InvalidCall { .. })));
    }
    assert!(store.get_ref().is_empty());
    assert!(kv.lease("job", Duration::MAX).await?.is_some_and(|lease| !lease.is_lost()));
    Ok(())
}

#[test]
fn a_lease_is_lost_with_the_runtime_that_renews_it() -> Checked {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let lease = runtime.block_on(async { acquire(&over(&layer(), Memory::new())).await })?;
    drop(runtime);
    assert!(lease.is_lost());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_lease_whose_write_waited_for_most_of_its_length_is_renewed_in_time() -> Checked {
    let service = Faulty::new(layer().layer(Memory::new()));
    let (kv, wait) = (Kv::new(service.clone()), service.hold(|op| matches!(op, Op::Set { .. })));
    let end_wait = async {
        sleep(LENGTH * 2 / 3).await;
        drop(wait);
    };
    let lease = tokio::join!(acquire(&kv), end_wait).0?;
    sleep(2 * LENGTH).await;
    assert!(!lease.is_lost());
    Ok(())
}
