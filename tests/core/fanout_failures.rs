//! What a fanout serves when a write reaches only some of its targets.

use futures_util::TryStreamExt;
use tokio::time::sleep;
use tower::Layer;
use tower_ttl::{
    Error, Key, Kv, TtlLayer,
    protocol::Op,
    store::{Fanout, Memory, WhenFull},
};

use crate::rig::{Checked, Tier, Tiers, body, deletes, gets, secs, sets, settle};

fn writes(op: &Op) -> bool {
    sets(op) || deletes(op) || matches!(op, Op::Clear { .. })
}

async fn keys(kv: &Kv) -> Result<Vec<Key>, Error> {
    kv.keys("").await?.try_collect().await
}

#[tokio::test(start_paused = true)]
async fn a_follower_that_is_too_small_for_the_new_value_does_not_serve_the_old() -> Checked {
    let front = Memory::bounded(1 << 20, WhenFull::Evict);
    let tiers = Fanout::new().target("front", front).target("back", Memory::new());
    let kv = Kv::new(TtlLayer::new(secs(60)).layer(tiers));
    let big = vec![7; 2 << 20];
    kv.set("big", "old").await?;
    assert!(matches!(kv.set("big", big.clone()).await, Err(Error::Partial { .. })));
    assert!(kv.require("big").await? == big);

    kv.set("big", "old").await?;
    assert!(kv.set("big", big.clone()).if_present().await?);
    assert!(kv.require("big").await? == big);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_answer_of_the_authority_stands_when_a_follower_fails() -> Checked {
    let Tiers { kv, front, .. } = Tiers::new().await;
    for key in ["token", "guarded", "expiring", "from", "to", "copy"] {
        kv.set(key, key).await?;
    }
    let _outage = front.store.fail(writes);
    assert_eq!(kv.take("token").await?.unwrap(), "token");
    assert_eq!(kv.take("token").await?, None);
    assert!(kv.set("guarded", "new").if_equals("guarded").await?);
    assert!(kv.expire("expiring", secs(0)).await?);
    kv.copy("from", "copy").await?;
    kv.rename("from", "to").await?;
    for key in ["token", "expiring", "from"] {
        assert_eq!(kv.get(key).await?, None, "{key}");
    }
    for (key, value) in [("guarded", "new"), ("copy", "from"), ("to", "from")] {
        assert_eq!(kv.require(key).await?, value);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn no_read_serves_a_key_of_which_the_follower_missed_a_write() -> Checked {
    for clears in [false, true] {
        let Tiers { kv, fanout, front, clock, .. } = Tiers::build(None, Fanout::repair).await;
        kv.set("a", "old").await?;
        let _outage = front.store.fail(writes);
        let result = if clears { kv.clear().await } else { kv.delete("a").await.map(drop) };
        assert!(matches!(result, Err(Error::Partial { .. })));
        assert!(!front.is_empty());
        for kv in [kv, Kv::new(TtlLayer::new(secs(60)).clock(clock).layer(fanout))] {
            assert_eq!(kv.get("a").await?, None);
            assert!(kv.stream("a").await?.is_none());
            assert!(!kv.has("a").await?);
            assert!(keys(&kv).await?.is_empty());
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn repair_does_not_spread_a_stale_copy() -> Checked {
    let Tiers { front, back, clock, .. } = Tiers::new().await;
    let middle = Tier::new(&clock);
    let fanout = Fanout::new()
        .target("front", front.store.clone())
        .target("middle", middle.store.clone())
        .target("back", back.store.clone());
    let kv = Kv::new(fanout.repair());
    kv.set("a", "old").await?;
    let _outage = middle.store.fail(writes);
    assert!(kv.set("a", "new").await.is_err());
    front.kv.delete("a").await?;
    assert_eq!(kv.require("a").await?, "new");
    assert_eq!(front.kv.require("a").await?, "new");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_refused_write_is_not_served_even_if_the_follower_cannot_drop_it() -> Checked {
    let Tiers { kv, front, back, .. } = Tiers::new().await;
    kv.set("a", "old").await?;
    let _outages = (back.store.fail(sets), front.store.fail(deletes));
    assert!(kv.set("a", "new").await.is_err());
    assert!(kv.set_stream("b", body(&["new"])).await.is_err());
    assert_eq!(kv.require("a").await?, "old");
    assert_eq!(keys(&kv).await?, ["a"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_write_is_not_served_before_the_authority_takes_it() -> Checked {
    let Tiers { kv, front, back, .. } = Tiers::new().await;
    kv.set("a", "old").await?;
    let stall = back.store.hold(sets);
    let writer = kv.clone();
    let write = tokio::spawn(async move { writer.set("a", "new").await });
    settle().await;
    assert_eq!(front.kv.require("a").await?, "new");
    assert_eq!(kv.require("a").await?, "old");
    drop(stall);
    write.await.unwrap()?;
    let _outage = back.store.fail(gets);
    assert_eq!(kv.require("a").await?, "new");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_slow_read_does_not_serve_a_write_that_was_refused_meanwhile() -> Checked {
    let Tiers { kv, front, back, .. } = Tiers::new().await;
    kv.set("a", "old").await?;
    let first_get = || {
        let mut first = true;
        move |op: &Op| gets(op) && std::mem::take(&mut first)
    };
    let (before, after) = (front.store.hold(first_get()), front.store.hold_reply(first_get()));
    let (stall, _outage) = (back.store.hold(sets), back.store.fail(sets));
    let (reader, writer) = (kv.clone(), kv.clone());
    let read = tokio::spawn(async move { reader.require("a").await });
    before.reached().await;
    let write = tokio::spawn(async move { writer.set("a", "refused").await });
    settle().await;
    drop(before);
    after.reached().await;
    drop(stall);
    assert!(write.await.unwrap().is_err());
    drop(after);
    assert_eq!(read.await.unwrap()?, "old");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_follower_serves_again_once_it_is_back_however_many_writes_it_missed() -> Checked {
    for missed in [1, 1100] {
        let Tiers { kv, front, back, .. } = Tiers::build(None, Fanout::repair).await;
        let names = Vec::from_iter((0..missed).map(|n| n.to_string()));
        for key in &names {
            kv.set(key, "old").await?;
        }
        let outage = front.store.fail(writes);
        for key in &names {
            assert!(kv.set(key, "new").await.is_err());
        }
        for key in &names {
            assert_eq!(kv.require(key).await?, "new");
        }
        drop(outage);
        sleep(secs(2)).await;
        kv.has("any request").await?;
        settle().await;
        assert!(front.is_empty());

        assert_eq!(kv.require("0").await?, "new");
        let _outage = back.store.fail(gets);
        assert_eq!(kv.require("0").await?, "new");
    }
    Ok(())
}
