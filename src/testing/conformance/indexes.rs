//! The deadline index and the tag index of an indexed store.

use super::{
    Checked,
    bare::{Bare, put},
    rig::Rig,
};
use crate::{
    Error,
    protocol::{Label, Op, Put, Timestamp},
};

cases![
    due_lists_what_has_expired_earliest_first,
    due_follows_each_put_and_delete,
    due_lists_each_of_many_with_one_deadline_once,
    tagged_lists_the_keys_with_just_that_tag,
    tagged_follows_each_put_and_delete,
];

async fn due(store: &Bare) -> Result<Vec<String>, Error> {
    // A store with a clock of its own must ignore the time that it is given.
    let now = if store.own_clock { Timestamp::EPOCH } else { store.at(0) };
    store.list(Op::Due { now }).await
}

async fn tagged(store: &Bare, tag: &str) -> Result<Vec<String>, Error> {
    let mut keys = store.list(Op::Tagged { tag: tag.into() }).await?;
    keys.sort();
    Ok(keys)
}

fn with_tags(key: &str, tags: &[&str]) -> Put {
    let mut put = put(key, "x", Timestamp::NEVER);
    for tag in tags {
        put.attributes.labels = put.attributes.labels.with(Label::Tag, tag.as_bytes());
    }
    put
}

async fn due_lists_what_has_expired_earliest_first(rig: Rig) -> Checked {
    let store = Bare::new(rig);
    let now = if store.time.as_manual().is_some() { 0 } else { -4 };
    let deadlines = [("a", -20), ("b", now), ("c", -3000), ("d", 100), ("e", -10)];
    store.store(&deadlines.map(|(key, at)| put(key, "x", store.at(at)))).await?;
    store.store(&[put("permanent", "x", Timestamp::NEVER)]).await?;
    assert_eq!(due(&store).await?, ["c", "a", "e", "b"]);
    Ok(())
}

async fn due_follows_each_put_and_delete(rig: Rig) -> Checked {
    let store = Bare::new(rig);
    let expired = ["deleted", "extended", "persisted", "rewritten"];
    store.store(&expired.map(|key| put(key, "x", store.at(-30)))).await?;
    store.store(&[put("shortened", "x", store.at(100))]).await?;
    let taken = store.commit(|commit| {
        commit.deletes.push("deleted".into());
        commit.puts = vec![
            put("extended", "x", store.at(100)),
            put("persisted", "x", Timestamp::NEVER),
            put("rewritten", "x", store.at(-10)),
            put("shortened", "x", store.at(-20)),
        ];
    });
    assert!(taken.await?);
    assert_eq!(due(&store).await?, ["shortened", "rewritten"]);
    Ok(())
}

async fn due_lists_each_of_many_with_one_deadline_once(rig: Rig) -> Checked {
    let store = Bare::new(rig);
    let (all, deadline) = (Vec::from_iter((0..1200).map(|n| format!("k{n:04}"))), store.at(-10));
    for some in all.chunks(200) {
        store.store(&Vec::from_iter(some.iter().map(|key| put(key, "x", deadline)))).await?;
    }
    let mut listed = due(&store).await?;
    listed.sort();
    assert!(listed == all, "{} of {} keys were listed", listed.len(), all.len());
    Ok(())
}

async fn tagged_lists_the_keys_with_just_that_tag(rig: Rig) -> Checked {
    let store = Bare::new(rig);
    let puts = [
        with_tags("a", &["user:1"]),
        with_tags("b", &["user:1", "user:12"]),
        with_tags("c", &["user:12", "%*\0"]),
        with_tags("user:1", &[]),
    ];
    store.store(&puts).await?;
    assert_eq!(tagged(&store, "user:1").await?, ["a", "b"]);
    assert_eq!(tagged(&store, "user:12").await?, ["b", "c"]);
    assert_eq!(tagged(&store, "%*\0").await?, ["c"]);
    assert!(tagged(&store, "user:").await?.is_empty());
    Ok(())
}

async fn tagged_follows_each_put_and_delete(rig: Rig) -> Checked {
    let store = Bare::new(rig);
    let keys = ["deleted", "retagged", "same", "untagged"];
    store.store(&keys.map(|key| with_tags(key, &["old"]))).await?;
    let taken = store.commit(|commit| {
        commit.deletes.push("deleted".into());
        commit.puts = vec![
            with_tags("retagged", &["new"]),
            with_tags("same", &["old"]),
            with_tags("untagged", &[]),
        ];
    });
    assert!(taken.await?);
    assert_eq!(tagged(&store, "old").await?, ["same"]);
    assert_eq!(tagged(&store, "new").await?, ["retagged"]);
    Ok(())
}
