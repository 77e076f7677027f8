//! The reads and the commits of an indexed store.

use futures_util::future::try_join_all;

use super::{
    Checked,
    bare::{Bare, absent, entry, put, unchanged},
    rig::Rig,
};
use crate::protocol::{Check, Label, Lifespan, Op, Payload, Put, Timestamp, Version};

cases![
    a_read_gives_the_attributes_as_they_were_put_even_if_expired,
    a_get_gives_the_payload_with_its_attributes,
    a_commit_with_one_failed_check_changes_nothing,
    a_commit_whose_checks_hold_makes_every_change,
    one_of_many_racing_commits_on_a_version_wins,
    a_put_can_take_the_payload_of_its_own_key_or_another,
    a_store_gives_its_time_only_if_it_has_a_clock,
    a_store_with_a_clock_refuses_a_commit_that_is_no_longer_valid,
];

/// An expired entry, a permanent one, and an idle one with labels.
fn varied(store: &Bare) -> [Put; 3] {
    let mut idle = put("idle", "z", store.at(100));
    idle.attributes.lifespan = Lifespan::new(store.at(100), 25_000, store.at(400));
    idle.attributes.labels =
        idle.attributes.labels.with(Label::MoveClaim, b"\0\xff").with(Label::Tag, b"tag");
    [put("expired", "x", store.at(-100)), put("permanent", "", Timestamp::NEVER), idle]
}

async fn a_read_gives_the_attributes_as_they_were_put_even_if_expired(rig: Rig) -> Checked {
    let store = Bare::new(rig);
    let puts = varied(&store);
    store.store(&puts).await?;
    for payloads in [false, true] {
        let found = store.read(&["idle", "missing", "expired", "permanent"], payloads).await?.found;
        let found = found.into_iter().map(|found| Ok(entry(found)?.map(|entry| entry.attributes)));
        let [expired, permanent, idle] = puts.clone().map(|put| Some(put.attributes));
        assert_eq!(
            found.collect::<Result<Vec<_>, crate::Error>>()?,
            [idle, None, expired, permanent]
        );
    }
    store.expect(&[("permanent", Some("")), ("missing", None), ("expired", Some("x"))]).await
}

async fn a_get_gives_the_payload_with_its_attributes(rig: Rig) -> Checked {
    let store = Bare::new(rig);
    let puts = varied(&store);
    store.store(&puts).await?;
    for (put, value) in puts.into_iter().zip(["x", "", "z"]) {
        let got = store.call(Op::Get { key: put.key }).await?.into_required()?;
        let (payload, attributes) = got.open();
        assert_eq!(payload.into_bytes()?, value);
        assert_eq!(attributes.map(|got| got.lifespan), Some(put.attributes.lifespan));
    }
    assert!(store.call(Op::Get { key: "missing".into() }).await?.into_value()?.is_none());
    Ok(())
}

async fn a_commit_with_one_failed_check_changes_nothing(rig: Rig) -> Checked {
    let store = Bare::new(rig);
    let old = ["a", "b", "only checked"].map(|key| put(key, "old", store.at(100)));
    store.store(&old).await?;
    let with_version = |key: &str| Check { key: key.into(), version: Some(Version::fresh()) };
    for failing in [with_version("only checked"), absent("only checked"), with_version("missing")] {
        let taken = store.commit(|commit| {
            commit.checks = vec![unchanged(&old[0]), unchanged(&old[1]), failing];
            commit.puts = vec![put("a", "new", store.at(100)), put("c", "new", store.at(100))];
            commit.deletes = vec!["b".into()];
        });
        assert!(!taken.await?);
        store.expect(&[("a", Some("old")), ("b", Some("old")), ("c", None)]).await?;
    }
    Ok(())
}

async fn a_commit_whose_checks_hold_makes_every_change(rig: Rig) -> Checked {
    let store = Bare::new(rig);
    let old = ["a", "b", "unchecked"].map(|key| put(key, "old", store.at(-100)));
    store.store(&old).await?;
    let taken = store.commit(|commit| {
        commit.checks = vec![unchanged(&old[0]), unchanged(&old[1]), absent("c")];
        commit.puts = ["a", "c", "unchecked"].map(|key| put(key, "new", store.at(100))).into();
        commit.deletes = vec!["b".into(), "missing".into()];
    });
    assert!(taken.await?);
    let new = Some("new");
    store.expect(&[("a", new), ("b", None), ("c", new), ("unchecked", new)]).await?;
    assert!(store.commit(|commit| commit.deletes.push("missing".into())).await?);
    Ok(())
}

async fn one_of_many_racing_commits_on_a_version_wins(rig: Rig) -> Checked {
    let store = Bare::new(rig);
    let old = put("stored", "old", store.at(100));
    store.store(std::slice::from_ref(&old)).await?;
    for (key, check) in [("stored", unchanged(&old)), ("missing", absent("missing"))] {
        let racers = (0..20).map(|_| {
            store.commit(|commit| {
                commit.checks.push(check.clone());
                commit.puts.push(put(key, "new", store.at(100)));
            })
        });
        let won = try_join_all(racers).await?.into_iter().filter(|&won| won);
        assert_eq!(won.count(), 1, "on the {key} key");
    }
    Ok(())
}

async fn a_put_can_take_the_payload_of_its_own_key_or_another(rig: Rig) -> Checked {
    let store = Bare::new(rig);
    let old = ["kept", "moved"].map(|key| put(key, key, store.at(100)));
    store.store(&old).await?;
    let of = |key, source: &str| Put {
        payload: Payload::Of(source.into()),
        ..put(key, "", store.at(200))
    };
    let puts = [of("copy", "kept"), of("kept", "kept"), of("arrived", "moved")];
    let taken = store.commit(|commit| {
        commit.checks = old.iter().map(unchanged).collect();
        commit.puts = puts.to_vec();
        commit.deletes.push("moved".into());
    });
    assert!(taken.await?);
    let kept = Some("kept");
    store.expect(&[("kept", kept), ("copy", kept), ("moved", None)]).await?;
    let found = store.read(&["copy", "kept", "arrived"], false).await?.found;
    for (found, put) in found.into_iter().zip(puts) {
        assert_eq!(entry(found)?.map(|entry| entry.attributes), Some(put.attributes));
    }
    assert!(store.commit(|commit| commit.deletes.push("kept".into())).await?);
    store.expect(&[("copy", kept), ("arrived", Some("moved"))]).await
}

async fn a_store_gives_its_time_only_if_it_has_a_clock(rig: Rig) -> Checked {
    let store = Bare::new(rig);
    let earliest = store.at(-4);
    for now in [store.read(&["a"], false).await?.now, store.status().await?.now] {
        assert_eq!(now.is_some(), store.own_clock);
        assert!(now.is_none_or(|now| (earliest..=store.at(4)).contains(&now)));
    }
    Ok(())
}

async fn a_store_with_a_clock_refuses_a_commit_that_is_no_longer_valid(rig: Rig) -> Checked {
    let store = Bare::new(rig);
    let passed = if store.time.as_manual().is_some() { store.at(0) } else { store.at(-4) };
    for (valid_until, is_taken) in [(store.at(100), true), (passed, !store.own_clock)] {
        let taken = store.commit(|commit| {
            (commit.now, commit.valid_until) = (store.at(-8), valid_until);
            commit.puts.push(put("a", "x", store.at(100)));
        });
        assert_eq!(taken.await?, is_taken);
    }
    Ok(())
}
