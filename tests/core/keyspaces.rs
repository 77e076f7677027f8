//! Typed views of a store.

use std::collections::BTreeSet;

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use tower::Layer;
use tower_ttl::{
    Error, Events, Expiry, Keyspace, KeyspaceSettings, Keyspaced, Kv, Remaining, TtlLayer,
    store::Memory,
    testing::{Faulty, ManualClock},
};

use crate::{
    events::reading::next,
    rig::{Checked, any, at, left, millis, secs},
};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Hold {
    seconds: Option<i64>,
}

impl Keyspaced for Hold {
    const KEYSPACE: &str = "hold";
    const TTL: Option<Expiry> = Some(Expiry::After(std::time::Duration::from_secs(30)));
    const ON_LOAD: Option<fn(&mut Self, Remaining)> =
        Some(|hold, remaining| hold.seconds = Some(remaining.signed_secs()));

    fn ttl(&self) -> Option<Expiry> {
        self.seconds.map(Expiry::from_signed_secs)
    }
}

fn hold(seconds: i64) -> Hold {
    Hold { seconds: Some(seconds) }
}

fn rig() -> (Kv, ManualClock) {
    let clock = ManualClock::new(at(0));
    let layer = TtlLayer::new(secs(60)).clock(clock.clone()).events(Events::on_startup());
    (Kv::new(layer.layer(Memory::new())), clock)
}

async fn ids(keyspace: &Keyspace<u32>, prefix: &str) -> Result<Vec<String>, Error> {
    Ok(Vec::from_iter(keyspace.keys(prefix).await?.try_collect::<BTreeSet<_>>().await?))
}

#[tokio::test(start_paused = true)]
async fn the_expiry_is_that_of_the_call_the_value_the_type_the_settings_or_the_layer() -> Checked {
    let ((kv, _), settings) = (rig(), KeyspaceSettings::new(secs(40)));
    let holds = kv.keyspace::<Hold>()?.settings(settings);
    holds.set("call", &hold(20)).ttl(secs(10)).await?;
    holds.set("value", &hold(20)).await?;
    holds.set("type", &Hold { seconds: None }).await?;
    kv.keyspace_named("hold")?.settings(settings).set("settings", &1).await?;
    kv.keyspace_named("hold")?.set("layer", &1).await?;
    for (id, seconds) in
        [("call", 10), ("value", 20), ("type", 30), ("settings", 40), ("layer", 60)]
    {
        assert_eq!(left(&kv, &format!("hold:{id}")).await?, Some(secs(seconds)), "{id}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn keep_falls_back_on_the_default_of_the_keyspace() -> Checked {
    let (kv, clock) = rig();
    let counts = kv.keyspace_named("n")?.settings(KeyspaceSettings::new(secs(40)));
    for seconds_left in [40, 30] {
        counts.set("a", &seconds_left).ttl(Expiry::Keep).await?;
        assert_eq!(left(&kv, "n:a").await?, Some(secs(seconds_left)));
        clock.advance(secs(10));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_load_gives_the_time_that_is_actually_left() -> Checked {
    let (kv, clock) = rig();
    let holds = kv.keyspace::<Hold>()?;
    holds.set("a", &hold(20)).await?;
    clock.advance(secs(5));
    assert_eq!(holds.get("a").await?, Some(hold(15)));
    assert!(holds.expire("a", secs(99)).await?);
    assert_eq!(holds.take("a").await?, Some(hold(99)));
    assert!(matches!(holds.require("a").await, Err(Error::KeyNotFound { .. })));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn load_then_save_keeps_a_value_permanent_or_expiring() -> Checked {
    let (kv, clock) = rig();
    let holds = kv.keyspace::<Hold>()?;
    holds.set("permanent", &hold(-1)).await?;
    holds.set("nearly over", &hold(1)).await?;
    clock.advance(millis(999));
    for (id, seconds, time_left) in [("permanent", -1, None), ("nearly over", 1, Some(secs(1)))] {
        let loaded = holds.require(id).await?;
        assert_eq!(loaded, hold(seconds));
        holds.set(id, &loaded).await?;
        assert_eq!(left(&kv, &format!("hold:{id}")).await?, time_left);
    }
    for over in [0, -2] {
        holds.set("permanent", &hold(over)).await?;
        assert!(!holds.has("permanent").await?);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn conditions_compare_values_without_their_remaining_time() -> Checked {
    let (kv, clock) = rig();
    let (holds, counts) = (kv.keyspace::<Hold>()?, kv.keyspace_named("n")?);
    assert!(!holds.set("a", &hold(20)).if_present().await?);
    assert!(holds.set("a", &hold(20)).if_absent().await?);
    clock.advance(secs(5));
    assert!(holds.delete("a").if_equals(&holds.require("a").await?).await?);

    kv.set("n:a", " 1 ").await?;
    assert!(!counts.set("a", &3).if_equals(&2).await?);
    assert!(counts.set("a", &3).if_equals(&1).await?);
    assert!(!counts.expire("a", Expiry::Never).if_equals(&1).await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_condition_that_holds_takes_one_request() -> Checked {
    let service = Faulty::new(TtlLayer::new(secs(60)).layer(Memory::new()));
    let counts = Kv::new(service.clone()).keyspace_named("n")?;
    // The first removal also asks whether the store is shared.
    assert!(!counts.delete("a").await?);
    assert!(counts.set("a", &1).if_absent().await?);
    let requests = service.count(any);
    assert!(counts.set("a", &2).if_equals(&1).await?);
    assert!(counts.delete("a").if_equals(&2).await?);
    assert_eq!(requests.hits(), 2);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn ids_hold_any_text_and_keyspaces_never_overlap() -> Checked {
    let (kv, _) = rig();
    for name in ["", "seat:row"] {
        assert!(matches!(kv.keyspace_named::<u32>(name), Err(Error::InvalidSetting { .. })));
    }
    let (seat, seats) = (kv.keyspace_named("seat")?, kv.keyspace_named("seats")?);
    seat.set("", &1).await?;
    seat.copy("", "row:1").await?;
    seat.copy("", "moved").await?;
    seat.rename("moved", "é*").await?;
    seats.set("row:1", &2).await?;
    kv.set("seat", "outside").await?;
    assert_eq!(kv.require("seat:row:1").await?, "1");
    assert_eq!(ids(&seat, "").await?, ["", "row:1", "é*"]);
    assert_eq!(ids(&seat, "row:").await?, ["row:1"]);

    seat.clear().await?;
    assert!(ids(&seat, "").await?.is_empty());
    assert!(seats.require("row:1").await? == 2 && kv.has("seat").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_value_that_does_not_decode_names_its_keyspace_and_stays() -> Checked {
    let (kv, _) = rig();
    let holds = kv.keyspace::<Hold>()?;
    for stored in ["secret", r#"{"seconds":"secret"}"#, ""] {
        kv.set("hold:a", stored).await?;
        for error in [holds.get("a").await.unwrap_err(), holds.take("a").await.unwrap_err()] {
            assert!(matches!(&error, Error::Decode { keyspace, .. } if &**keyspace == "hold"));
            assert!(!error.to_string().contains("secret"), "{error}");
        }
        assert_eq!(kv.require("hold:a").await?, stored);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn typed_events_stay_in_their_keyspace_and_outlast_a_bad_value() -> Checked {
    let (kv, clock) = rig();
    let (holds, counts) = (kv.keyspace::<Hold>()?, kv.keyspace_named::<u32>("holds")?);
    let readers = [holds.expirations().await?, holds.expirations().group("workers").await?];
    let mut others = counts.expirations().group("workers").await?;
    counts.set("n", &7).ttl(secs(1)).await?;
    kv.set("hold:bad", "?").ttl(secs(2)).await?;
    holds.set("row:1", &hold(3)).await?;
    for second in 1..=3 {
        clock.set(at(second));
        kv.sweep().await?;
    }
    for mut events in readers {
        let (bad, good) = (next(&mut events).await?, next(&mut events).await?);
        assert!(bad.id() == "bad" && matches!(bad.value(), Err(Error::Decode { .. })));
        bad.ack().await?;
        assert_eq!((&*good.keyspace(), &*good.id()), ("hold", "row:1"));
        assert_eq!((good.value()?, good.expires_at()), (Some(hold(3)), at(3)));
    }
    assert_eq!(next(&mut others).await?.value()?, Some(7));
    Ok(())
}
