//! A keyspace's `atomic`, `update`, `increment`, `get_many` and tags.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use tower_ttl::{Error, Expiry, KeyspaceSettings, Keyspaced};

use crate::rig::{Checked, Rig, left, secs};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Hold {
    customer: String,
    seats: u32,
}

impl Keyspaced for Hold {
    const KEYSPACE: &'static str = "hold";
    const TTL: Option<Expiry> = Some(Expiry::After(std::time::Duration::from_secs(10)));
}

fn hold(seats: u32) -> Hold {
    Hold { customer: "ada".into(), seats }
}

fn one_more(old: Option<Hold>) -> Hold {
    hold(old.map_or(1, |old| old.seats + 1))
}

#[tokio::test(start_paused = true)]
async fn an_atomic_mixes_keyspaces_and_gives_each_value_its_own_expiry() -> Checked {
    let Rig { kv, .. } = Rig::new().await;
    let (holds, sales) = (kv.keyspace::<Hold>()?, kv.keyspace_named::<u32>("sale")?);
    holds.set("paid", &hold(1)).await?;
    let pay = |expected| {
        kv.atomic()
            .with(holds.delete("paid").if_equals(&expected))
            .with(holds.set("next", &hold(2)).ttl(Expiry::Keep))
            .with(sales.set("1", &100).ttl(Expiry::Never).if_absent())
            .with(kv.set("raw", "x"))
    };
    assert!(!pay(hold(7)).await? && !sales.has("1").await?);
    assert!(pay(hold(1)).await? && !holds.has("paid").await?);
    for (key, due) in [("hold:next", Some(secs(10))), ("sale:1", None), ("raw", Some(secs(60)))] {
        assert_eq!(left(&kv, key).await?, due);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_condition_in_an_atomic_compares_values_and_not_their_json() -> Checked {
    let Rig { kv, .. } = Rig::new().await;
    let holds = kv.keyspace::<Hold>()?;
    for key in ["hold:a", "hold:b"] {
        kv.set(key, r#"{ "seats": 1, "customer": "ada" }"#).await?;
    }
    let swap = |second| {
        let first = kv.atomic().with(holds.set("a", &hold(5)).if_equals(&hold(1)));
        first.with(holds.expire("b", secs(99)).if_equals(&second))
    };
    assert!(!swap(hold(2)).await?);
    assert!(swap(hold(1)).await?);
    assert_eq!((holds.require("a").await?, left(&kv, "hold:b").await?), (hold(5), Some(secs(99))));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_value_that_does_not_encode_stops_the_whole_atomic() -> Checked {
    let Rig { kv, store, .. } = Rig::new().await;
    let numbers = kv.keyspace_named::<f64>("number")?;
    let writes = kv.atomic().with(numbers.set("a", &1.0)).with(numbers.set("b", &f64::NAN));
    assert!(matches!(writes.await, Err(Error::Encode { .. })));
    assert!(store.get_ref().is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn update_gives_a_new_value_its_types_expiry_and_keeps_deadline_and_tags() -> Checked {
    let Rig { kv, clock, .. } = Rig::new().await;
    let holds = kv.keyspace::<Hold>()?;
    assert_eq!(holds.update("new", one_more).await?, hold(1));
    holds.update("own", one_more).ttl(secs(99)).await?;
    holds.set("tagged", &hold(1)).tag("t").await?;
    clock.advance(secs(4));
    assert_eq!(holds.update("tagged", one_more).ttl(secs(99)).await?, hold(2));
    for (key, due) in [("hold:new", 6), ("hold:own", 95), ("hold:tagged", 6)] {
        assert_eq!(left(&kv, key).await?, Some(secs(due)));
    }
    assert_eq!(holds.delete_tagged("t").await?, 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_update_that_cannot_decode_or_encode_changes_nothing() -> Checked {
    let Rig { kv, .. } = Rig::new().await;
    let numbers = kv.keyspace_named::<f64>("number")?;
    kv.set("number:bad", "[]").await?;
    assert!(matches!(numbers.update("bad", |_| 1.0).await, Err(Error::Decode { .. })));
    numbers.set("good", &1.0).await?;
    assert!(matches!(numbers.update("good", |_| f64::NAN).await, Err(Error::Encode { .. })));
    assert!(kv.require("number:bad").await? == "[]" && numbers.require("good").await? == 1.0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn racing_updates_lose_none() -> Checked {
    let votes = Rig::new().await.kv.keyspace_named::<BTreeMap<String, u32>>("votes")?;
    let voters = Vec::from_iter((0..300).map(|n| {
        let votes = votes.clone();
        let vote = move |old: Option<BTreeMap<_, _>>| {
            old.into_iter().flatten().chain([(n.to_string(), n)]).collect()
        };
        tokio::spawn(async move { votes.update("poll", vote).await })
    }));
    for voter in voters {
        voter.await.unwrap()?;
    }
    assert_eq!(votes.require("poll").await?.len(), 300);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_counter_reads_back_as_a_number_and_takes_the_expiry_of_the_settings() -> Checked {
    let Rig { kv, .. } = Rig::new().await;
    let settings: KeyspaceSettings = toml::from_str("ttl = 20").unwrap();
    let attempts = kv.keyspace_named::<i64>("attempts")?.settings(settings);
    assert_eq!(attempts.increment("ada", 2).await?.value(), 2);
    attempts.increment("bob", 1).ttl(secs(5)).await?;
    assert_eq!(left(&kv, "attempts:ada").await?, Some(secs(20)));
    assert_eq!(left(&kv, "attempts:bob").await?, Some(secs(5)));
    attempts.set("ada", &-7).await?;
    attempts.increment("ada", 1).await?;
    assert_eq!(attempts.require("ada").await?, -6);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn get_many_decodes_each_value_in_order_or_fails() -> Checked {
    let Rig { kv, .. } = Rig::new().await;
    let holds = kv.keyspace::<Hold>()?;
    holds.set("a", &hold(1)).await?;
    holds.set("b", &hold(2)).await?;
    assert_eq!(holds.get_many(["b", "none", "a"]).await?, [Some(hold(2)), None, Some(hold(1))]);
    kv.set("hold:bad", "[]").await?;
    assert!(matches!(holds.get_many(["a", "bad"]).await, Err(Error::Decode { .. })));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_keyspace_finds_and_deletes_only_its_own_tagged_values() -> Checked {
    let Rig { kv, .. } = Rig::new().await;
    let (holds, sales) = (kv.keyspace::<Hold>()?, kv.keyspace_named::<u32>("holds")?);
    holds.set("a:1", &hold(1)).tag("ada").await?;
    holds.get_or_load("b", async || Ok(hold(2))).tag("ada").await?;
    sales.set("c", &1).tag("ada").await?;
    let mut ids: Vec<String> = holds.tagged("ada").await?.try_collect().await?;
    ids.sort();
    assert_eq!(ids, ["a:1", "b"]);
    assert_eq!(holds.delete_tagged("ada").await?, 2);
    assert_eq!(kv.tagged("ada").await?.try_collect::<Vec<_>>().await?, ["holds:c"]);
    Ok(())
}
