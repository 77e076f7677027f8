//! Several keys at once on a Cluster, in both of its layouts.

use std::collections::BTreeSet;

use futures_util::{TryStreamExt, future::try_join_all};
use tower_ttl::{Error, Events, Kv};

use crate::{
    rig::{HOUR, connect, fill, kv, listed, names, text, turn},
    support::Cluster,
};

async fn set_all(kv: &Kv, keys: &BTreeSet<String>) -> Result<bool, Error> {
    kv.atomic().with_all(keys.iter().map(|key| kv.set(key.as_str(), "held").if_absent())).await
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_with_one_hash_tag_can_be_in_one_atomic() {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    let kv = kv(connect(&cluster).await, Events::off());
    let seats = names("seat:{show7}", 20);
    assert!(set_all(&kv, &seats).await.unwrap());
    for apart in ["seat:", "{}{show7}", "{show7"] {
        let refused = set_all(&kv, &names(apart, 20)).await;
        assert!(matches!(&refused, Err(Error::Unsupported { what }) if what.contains("`{tag}`")));
    }
    assert_eq!(listed(&kv, "").await, seats);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_prefix_keeps_its_layout_and_its_data() {
    let _turn = turn().await;
    let cluster = Cluster::start(1);
    let fixtures = [
        (include_str!("../fixtures/redis-cluster-1.txt"), false),
        (include_str!("../fixtures/redis-cluster-2.txt"), true),
    ];
    for (fixture, honours_hash_tags) in fixtures {
        cluster.primaries[0].run("FLUSHALL");
        for command in fixture.lines() {
            cluster.primaries[0].run(Vec::from_iter(command.split('|')));
        }
        let kv = kv(connect(&cluster).await, Events::off());
        let keys = ["plain", "{show7}14C", "{show7}14D"];
        assert_eq!(kv.get_many(keys).await.unwrap(), keys.map(|key| Some(key.into())));
        assert_eq!(listed(&kv, "").await, keys.map(String::from).into());
        match set_all(&kv, &names("{show7}", 20)).await {
            Err(Error::Unsupported { what }) if what.contains("use a new prefix") => {
                assert!(!honours_hash_tags);
            }
            outcome => assert!(outcome.unwrap() && honours_hash_tags),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn tags_and_reads_span_the_primaries_and_tags_follow_a_move() {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    let kv = kv(connect(&cluster).await, Events::off());
    let plain = names("plain:", 300);
    fill(&kv, &plain, HOUR).await;
    let values = kv.get_many(&plain).await.unwrap();
    assert!(values.iter().map(|value| text(value.as_ref().unwrap())).eq(plain));

    let moves = (0..40).map(async |number| {
        let [from, copied, moved] = ["from", "copied", "moved"].map(|it| format!("{it}{number}"));
        kv.set(&from, ["text", "5"][number % 2]).tag("ada").await?;
        kv.copy(&from, copied).await?;
        kv.rename(from, moved).await
    });
    try_join_all(moves).await.unwrap();
    let tagged = kv.tagged("ada").await.unwrap().map_ok(|key| text(&key));
    let expected = &names("copied", 40) | &names("moved", 40);
    assert_eq!(tagged.try_collect::<BTreeSet<_>>().await.unwrap(), expected);
    assert_eq!(kv.delete_tagged("ada").await.unwrap(), 80);
    for (node, kind) in cluster.primaries.iter().flat_map(|it| [(it, "tag"), (it, "labels")]) {
        assert!(node.query::<Vec<String>>(("KEYS", format!("ttl#ttl:*{kind}:*"))).is_empty());
    }
}
