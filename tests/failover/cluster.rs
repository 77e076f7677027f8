//! A Cluster that is well.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::timeout;
use tower_ttl::{Error, Events, store::Redis};

use crate::{
    rig::{HOUR, conform, connect, fill, kv, listed, names, next, text, turn},
    support::{Cluster, Server},
};

fn counts(cluster: &Cluster, pattern: &str) -> Vec<usize> {
    cluster
        .primaries
        .iter()
        .map(|node| node.query::<Vec<String>>(("KEYS", pattern)).len())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn three_primaries_conform() {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    conform(async |builder| builder.cluster(&cluster.urls()).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_spread_evenly_and_are_listed_and_cleared_on_every_primary() {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    let kv = kv(connect(&cluster).await, Events::off());
    fill(&kv, &names("session:", 100_000), HOUR).await;
    let spread = counts(&cluster, "ttl:*");
    assert_eq!(spread.iter().sum::<usize>(), 100_000);
    let (least, most) = (spread.iter().min().unwrap(), spread.iter().max().unwrap());
    assert!(most * 10 <= least * 11, "{spread:?}");

    cluster.primaries.iter().for_each(|node| node.run("FLUSHALL"));
    let keys = names("cart:", 3000);
    fill(&kv, &keys, HOUR).await;
    assert_eq!(listed(&kv, "").await, keys);
    kv.clear().await.unwrap();
    assert_eq!(counts(&cluster, "ttl:*"), [0, 0, 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_entry_on_any_primary_makes_one_event_whatever_its_braces() {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    let store = connect(&cluster).await;
    let mut notifications = store.notifications().await.unwrap();
    let (first, second) = (kv(store, Events::on_startup()), connect(&cluster).await);
    let mut events = first.expirations().await.unwrap();
    let second = kv(second, Events::on_startup());
    let mut shared = second.expirations().group("workers").await.unwrap();

    let mut keys = names("seat:", 300);
    keys.extend(["{", "}", "{}", "{u}a", "a}b", "{}a", "a{}{b}", "{{a}}", "}{"].map(String::from));
    fill(&first, &keys, HOUR).await;
    assert!(counts(&cluster, "ttl:*").iter().all(|&count| count > 50));
    assert_eq!(listed(&second, "").await, keys);
    assert_eq!(listed(&second, "{}").await, ["{}", "{}a"].map(String::from).into());
    let events_off = kv(connect(&cluster).await, Events::off());
    for key in &keys {
        assert_eq!(events_off.get(key.as_str()).await.unwrap().unwrap(), key);
    }

    fill(&first, &keys, Duration::from_millis(100)).await;
    for events in [&mut events, &mut shared] {
        let mut awaited = keys.clone();
        while !awaited.is_empty() {
            let event = next(events).await;
            assert!(awaited.remove(&text(event.key())), "a second event");
            assert_eq!(text(event.value().unwrap()), text(event.key()));
        }
        assert!(timeout(Duration::from_millis(300), next(events)).await.is_err());
    }

    let mut foreign = BTreeSet::new();
    for (node, key) in cluster.primaries.iter().zip(["b", "c", "a"]) {
        node.run(("SET", key, "another program's", "PX", 1));
        foreign.insert(key.to_owned());
    }
    while !foreign.is_empty() {
        cluster.primaries.iter().for_each(|node| node.run(("SCAN", 0, "COUNT", 10_000)));
        foreign.remove(&text(&next(&mut notifications).await));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_needs_just_the_rights_that_the_manual_names() {
    let _turn = turn().await;
    let cluster = Cluster::start(2);
    let run = |command: &str| {
        cluster.primaries.iter().for_each(|node| node.run(Vec::from_iter(command.split(' '))));
    };
    let documented = |manual: &str| {
        run(manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap());
    };
    let urls = [cluster.urls()[0].replace("//", "//app:PASSWORD@")];
    documented(include_str!("../../docs/redis.md"));
    let error = Redis::cluster(&urls).await.unwrap_err();
    assert!(error.to_string().contains("cluster|slots"), "{error}");

    documented(include_str!("../../docs/cluster.md"));
    run("ACL LOG RESET");
    let (kv, keys) =
        (kv(Redis::cluster(&urls).await.unwrap(), Events::on_startup()), names("key:", 100));
    let mut events = kv.expirations().group("workers").await.unwrap();
    fill(&kv, &keys, HOUR).await;
    assert_eq!(listed(&kv, "").await, keys);
    kv.rename("key:0", "moved").await.unwrap();
    assert!(kv.expire("moved", Duration::from_millis(1)).await.unwrap());
    next(&mut events).await.ack().await.unwrap();
    kv.clear().await.unwrap();
    for node in &cluster.primaries {
        assert_eq!(node.query::<Vec<redis::Value>>(("ACL", "LOG")), []);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_way_to_connect_is_refused() {
    let _turn = turn().await;
    let (cluster, single) = (Cluster::start(3), Server::start(&[]));
    for url in cluster.urls() {
        let error = Redis::connect(&url).await.unwrap_err();
        assert!(
            matches!(&error, Error::InvalidSetting { what } if what.contains("Redis::cluster"))
        );
    }
    let error = Redis::cluster(&[single.url()]).await.unwrap_err();
    assert!(error.to_string().contains("cluster support disabled"), "{error}");
    let braces = Redis::builder().prefix("{app}:").cluster(&cluster.urls()).await;
    assert!(matches!(braces, Err(Error::InvalidSetting { .. })));
    assert!(matches!(Redis::cluster(&[]).await, Err(Error::InvalidSetting { .. })));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_layout_is_recorded_and_another_is_refused() {
    let _turn = turn().await;
    let cluster = Cluster::start(1);
    let node = &cluster.primaries[0];
    connect(&cluster).await;
    let record: [String; 1] = node.query(("KEYS", "ttl#ttl:{*}layout"));
    assert_eq!(node.query::<usize>(("CLUSTER", "KEYSLOT", &record)), 128);
    assert_eq!(node.query::<String>(("GET", &record)), "2 buckets=64");

    node.run(("SET", &record, "1 buckets=256"));
    // A full server must still let an instance check the record.
    node.run(("CONFIG", "SET", "maxmemory", 1));
    let error = Redis::cluster(&cluster.urls()).await.unwrap_err();
    assert!(matches!(error, Error::UnknownFormat { found } if found == "1 buckets=256"));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_evicting_primary_is_refused() {
    let _turn = turn().await;
    let cluster = Cluster::start(2);
    let evict = ("CONFIG", "SET", "maxmemory", "64mb", "maxmemory-policy", "allkeys-lru");
    cluster.primaries[1].run(evict);
    let error = Redis::cluster(&cluster.urls()[..1]).await.unwrap_err();
    assert!(matches!(&error, Error::InvalidSetting { what } if what.contains("noeviction")));
    Redis::builder().allow_eviction().cluster(&cluster.urls()).await.unwrap();
}
