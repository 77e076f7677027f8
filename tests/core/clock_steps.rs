use futures_util::StreamExt;
use tower::Layer;
use tower_ttl::{Error, Kv, TtlLayer, store::Memory};

use crate::rig::{Checked, Rig, Tiers, at, deletes, gets, idle, left, secs};

/// The calls that can say of a key that it is missing.
const PROBES: [&str; 7] = ["get", "has", "ttl", "keys", "expire", "if_present", "take"];

async fn finds(kv: &Kv, probe: &str) -> Result<bool, Error> {
    Ok(match probe {
        "get" => kv.get("a").await?.is_some(),
        "has" => kv.has("a").await?,
        "ttl" => kv.ttl("a").await?.is_some(),
        "keys" => kv.keys("a").await?.next().await.transpose()?.is_some(),
        "expire" => kv.expire("a", secs(5)).await?,
        "if_present" => kv.set("a", "y").if_present().await?,
        _ => kv.take("a").await?.is_some(),
    })
}

#[tokio::test(start_paused = true)]
async fn missing_stays_missing_after_a_step_back_even_if_deletes_fail() -> Checked {
    for probe in &PROBES[..4] {
        let rig = Rig::new().await;
        rig.kv.set("a", "x").await?;
        let outage = rig.store.fail(deletes);
        rig.clock.set(at(60));
        assert!(!finds(&rig.kv, probe).await?);
        rig.clock.set(at(0));
        assert!(rig.kv.sweep().await.is_err());
        for later in PROBES {
            assert!(!matches!(finds(&rig.kv, later).await, Ok(true)), "{later} after {probe}");
        }
        drop(outage);
        assert_eq!(rig.kv.sweep().await?, 1);
        assert_eq!((rig.store.get_ref().len(), rig.records()), (0, 0));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn missing_stays_missing_after_a_step_back_on_every_target() -> Checked {
    for probe in PROBES {
        let tiers = Tiers::new().await;
        tiers.kv.set("a", "x").await?;
        tiers.clock.set(at(60));
        assert!(!finds(&tiers.kv, probe).await?);
        tiers.clock.set(at(0));
        assert_eq!(tiers.kv.get("a").await?, None, "after {probe}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_wrong_jump_does_not_outlast_its_correction() -> Checked {
    let rig = Rig::new().await;
    rig.kv.set("a", "x").await?;
    rig.kv.set("unread", "x").await?;
    let _outage = rig.store.fail(deletes);
    rig.clock.set(at(1_000_000));
    assert!(!rig.kv.has("a").await?);
    rig.clock.set(at(0));
    // The new value has the very deadline that was marked.
    rig.kv.set("a", "y").await?;
    assert_eq!(left(&rig.kv, "a").await?, Some(secs(60)));
    assert_eq!(left(&rig.kv, "unread").await?, Some(secs(60)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_failing_store_gives_an_error_and_never_a_miss() -> Checked {
    let rig = Rig::new().await;
    rig.kv.set("a", "x").await?;
    rig.clock.set(at(60));
    let _outage = rig.store.fail(gets);
    for probe in PROBES {
        assert!(matches!(finds(&rig.kv, probe).await, Err(Error::Store(_))), "{probe}");
    }
    Ok(())
}

#[tokio::test]
async fn on_the_systems_clock_a_read_renews_by_no_more_than_the_idle_time() -> Checked {
    let kv = Kv::new(TtlLayer::new(idle(600)).layer(Memory::new()));
    kv.set("a", "x").await?;
    kv.require("a").await?;
    let left = left(&kv, "a").await?.expect("the value still expires");
    assert!(secs(540) < left && left <= secs(600), "{left:?}");
    Ok(())
}
