//! A fanout in front of a store that others write too, with reports that the test makes.

use std::sync::{Arc, Mutex};

use futures_util::{FutureExt, future::try_join_all, stream};
use tokio::{
    sync::mpsc::{UnboundedSender, unbounded_channel},
    time::{Instant, sleep},
};
use tower::{Layer, service_fn};
use tower_ttl::{
    Expiry, Kv, Request, Response, TtlLayer,
    protocol::{Change, Changes, Op, RESERVED_PREFIX, send},
    store::{Fanout, Memory},
    testing::ManualClock,
};

use crate::rig::{Checked, Tier, at, left, millis, said_to_be_shared, secs, sets, settle};

struct Shared {
    kv: Kv,
    front: Tier,
    /// Its `kv` is another instance.
    back: Tier,
    reports: UnboundedSender<Change>,
    clock: ManualClock,
}

impl Shared {
    async fn reporting() -> Self {
        Self::start(&[Change::Gap, Change::Heartbeat(Instant::now())], None, Fanout::repair).await
    }

    async fn start(first: &[Change], max_ttl: Option<u64>, finish: fn(Fanout) -> Fanout) -> Self {
        let clock = ManualClock::new(at(0));
        let (front, back) = (Tier::new(&clock), Tier::new(&clock));
        front.kv.set("left over", "from an earlier run").await.unwrap();
        let (reports, receiver) = unbounded_channel();
        first.iter().for_each(|change| reports.send(change.clone()).unwrap());
        let (store, receiver) =
            (said_to_be_shared(back.store.clone()), Arc::new(Mutex::new(receiver)));
        let authority = service_fn(move |request: Request| {
            let Op::Watch { .. } = request.op else { return send(store.clone(), request).boxed() };
            let receiver = Arc::clone(&receiver);
            let changes = stream::poll_fn(move |cx| receiver.lock().unwrap().poll_recv(cx));
            async { Ok(Response::Changes(Changes::new(changes))) }.boxed()
        });
        let layer = TtlLayer::new(Expiry::Never).clock(clock.clone());
        let layer = max_ttl.into_iter().map(secs).fold(layer, TtlLayer::max_ttl);
        let tiers = Fanout::new().target("front", layer.layer(front.store.clone()));
        let tiers = finish(tiers.target("back", authority));
        let kv = Kv::new(TtlLayer::new(secs(60)).clock(clock.clone()).layer(tiers));
        settle().await;
        Self { kv, front, back, reports, clock }
    }

    async fn report(&self, change: Change) {
        self.reports.send(change).unwrap();
        settle().await;
    }

    /// Leaves "old" in the front, and "new" in the authority.
    async fn outdate(&self, key: &str) -> Checked {
        self.back.kv.set(key, "old").await?;
        assert_eq!(self.kv.require(key).await?, "old");
        self.back.kv.set(key, "new").await?;
        assert_eq!(self.kv.require(key).await?, "old");
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_reported_change_drops_that_copy_and_no_other() -> Checked {
    let rig = Shared::reporting().await;
    rig.outdate("a").await?;
    rig.outdate("b").await?;
    rig.report(Change::Key("a".into())).await;
    assert!(!rig.front.kv.has("a").await?);
    assert_eq!([rig.kv.require("a").await?, rig.kv.require("b").await?], ["new", "old"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_changes_leaves_the_other_copies() -> Checked {
    let rig = Shared::reporting().await;
    rig.outdate("kept").await?;
    let keys = Vec::from_iter((0..6000).map(|number| number.to_string()));
    let slow = rig.back.store.hold(sets);
    let writes = try_join_all(keys.iter().map(|key| rig.kv.set(key, "v")));
    let reports = async {
        settle().await;
        keys.iter().for_each(|key| rig.reports.send(Change::Key(key.into())).unwrap());
        settle().await;
        drop(slow);
    };
    tokio::join!(writes, reports).0?;
    settle().await;
    assert_eq!(rig.front.store.get_ref().len(), 1);
    assert_eq!(rig.kv.require("kept").await?, "old");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn copies_are_served_only_within_a_second_of_a_heartbeat() -> Checked {
    let rig = Shared::reporting().await;
    rig.outdate("k").await?;
    sleep(millis(990)).await;
    assert_eq!(rig.kv.require("k").await?, "old");
    sleep(millis(10)).await;
    assert_eq!(rig.kv.require("k").await?, "new");
    rig.report(Change::Heartbeat(Instant::now() - secs(1))).await;
    assert_eq!(rig.kv.require("k").await?, "new");
    rig.report(Change::Heartbeat(Instant::now())).await;
    assert_eq!(rig.kv.require("k").await?, "old");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_follower_starts_empty_and_again_after_a_gap() -> Checked {
    let rig = Shared::reporting().await;
    assert!(rig.front.is_empty());
    rig.outdate("k").await?;
    rig.report(Change::Gap).await;
    rig.report(Change::Heartbeat(Instant::now())).await;
    assert!(rig.front.is_empty());
    rig.outdate("k").await
}

/// Emptying a follower would not remove such a copy.
#[tokio::test(start_paused = true)]
async fn a_follower_gets_no_copy_of_a_reserved_key() -> Checked {
    let rig = Shared::reporting().await;
    let key = [RESERVED_PREFIX, b"mark"].concat();
    rig.kv.set(&key, "old").await?;
    assert_eq!(rig.kv.require(&key).await?, "old");
    rig.back.kv.set(&key, "new").await?;
    rig.report(Change::Gap).await;
    rig.report(Change::Heartbeat(Instant::now())).await;
    assert_eq!(rig.kv.require(&key).await?, "new");
    assert!(rig.front.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_copy_on_its_way_to_the_front_does_not_outlive_a_change_or_a_gap() -> Checked {
    for change in [Change::Key("k".into()), Change::Gap] {
        for by_write in [false, true] {
            let rig = Shared::reporting().await;
            rig.back.kv.set("k", "old").await?;
            let (slow, kv) = (rig.front.store.hold(sets), rig.kv.clone());
            let copying = tokio::spawn(async move {
                if by_write { kv.set("k", "old").await } else { kv.get("k").await.map(drop) }
            });
            settle().await;
            rig.back.kv.set("k", "new").await?;
            rig.report(change.clone()).await;
            rig.report(Change::Heartbeat(Instant::now())).await;
            drop(slow);
            copying.await.unwrap()?;
            assert_eq!(rig.kv.require("k").await?, "new");
            settle().await;
            assert_eq!(rig.kv.require("k").await?, "new");
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn without_repair_a_follower_keeps_what_was_written_through_it() -> Checked {
    let first = [Change::Gap, Change::Heartbeat(Instant::now())];
    let rig = Shared::start(&first, None, |tiers| tiers).await;
    for value in ["one", "two"] {
        rig.kv.set("k", value).await?;
    }
    for _ in 0..2 {
        rig.report(Change::Key("k".into())).await;
    }
    assert_eq!(rig.front.kv.require("k").await?, "two");
    rig.back.kv.set("k", "theirs").await?;
    rig.report(Change::Key("k".into())).await;
    assert_eq!(rig.kv.require("k").await?, "theirs");
    assert!(rig.front.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn with_no_reports_a_copy_lasts_a_second_or_the_followers_own_max_ttl() -> Checked {
    for (max_ttl, lasts) in [(None, secs(1)), (Some(5), secs(5))] {
        let rig = Shared::start(&[Change::Unreported], max_ttl, Fanout::repair).await;
        assert_eq!(rig.front.is_empty(), max_ttl.is_none());
        rig.outdate("read").await?;
        rig.kv.set("written", "v").await?;
        assert!(rig.kv.set("guarded", "v").if_absent().await?);
        for key in ["read", "written", "guarded"] {
            assert_eq!(left(&rig.front.kv, key).await?, Some(lasts));
        }
        assert_eq!(left(&rig.kv, "written").await?, Some(secs(60)));
        rig.clock.advance(lasts);
        assert_eq!(rig.kv.require("read").await?, "new");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_store_that_stops_reporting_costs_the_copies_that_relied_on_it() -> Checked {
    let first = [Change::Gap, Change::Heartbeat(Instant::now())];
    let rig = Shared::start(&first, Some(3600), Fanout::repair).await;
    rig.outdate("k").await?;
    rig.report(Change::Unreported).await;
    assert_eq!(rig.kv.require("k").await?, "new");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_store_in_this_process_has_no_changes_to_report() -> Checked {
    let kv = Kv::new(TtlLayer::new(secs(60)).layer(Memory::new()));
    let answer = kv.send(Op::Watch { prefix: "".into() }.into()).await?;
    assert!(matches!(answer, Response::Unsupported));
    Ok(())
}
