//! Failovers and migrations, most of them under load.

use std::{collections::BTreeSet, thread::sleep, time::Duration};

use futures_util::StreamExt;
use tokio::time::timeout;
use tower_ttl::{Error, Events, store::Redis};

use crate::{
    load::Load,
    rig::{HOUR, PATIENCE, connect, eventually, fill, kv, names, next, turn},
    support::{Cluster, Sentinels, Server, wait_until},
};

/// Replaces `primary` under load. Only a write that no replica had may go without its event.
async fn survives<S>(
    store: Redis,
    mut servers: S,
    primary: impl Fn(&S) -> &Server,
    fail: impl FnOnce(&mut S),
    survivors: impl Fn(&S) -> Vec<&Server>,
) {
    let load = Load::start(store).await;
    let replicated = load.written();
    primary(&servers).replicate();
    fail(&mut servers);
    let (_, unheard) = load.expect_recovery(&survivors(&servers)).await;
    assert!(!unheard.iter().any(|key| replicated.contains(key)), "{unheard:?}");
}

async fn survives_sentinel_failover(count: usize, fail: impl FnOnce(&mut Sentinels)) {
    let _turn = turn().await;
    let servers = Sentinels::start(count);
    let store = Redis::sentinel(&servers.urls(), Sentinels::NAME).await.unwrap();
    survives(store, servers, |all| &all.primary, fail, |all| vec![&all.replica]).await;
}

async fn survives_cluster_failover(fail: impl FnOnce(&mut Server)) {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    let replica = cluster.add_replica(0);
    let builder = Redis::builder().timeout(Duration::from_secs(2));
    let store = builder.cluster(&cluster.urls()[..1]).await.unwrap();
    survives(
        store,
        (cluster, replica),
        |(cluster, _)| &cluster.primaries[0],
        |(cluster, replica)| {
            fail(&mut cluster.primaries[0]);
            wait_until("the replica takes over", || replica.is_primary());
            let nodes = Vec::from_iter(cluster.primaries[1..].iter().chain([&*replica]));
            let is_up =
                |node: &&Server| node.query::<String>(("CLUSTER", "INFO")).contains("state:ok");
            wait_until("the Cluster is up again", || nodes.iter().all(is_up));
            // From here on, a node that stalls must not pass for dead.
            nodes.iter().for_each(|it| it.run(("CONFIG", "SET", "cluster-node-timeout", 15_000)));
        },
        |(cluster, replica)| cluster.primaries[1..].iter().chain([replica]).collect(),
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sentinels_replace_a_crashed_primary() {
    survives_sentinel_failover(3, |servers| {
        servers.be_impatient();
        servers.primary.kill();
        servers.wait_for_failover();
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn writes_leave_an_old_primary_that_still_takes_them() {
    survives_sentinel_failover(1, |servers| {
        servers.fail_over();
        let size = || servers.replica.query::<Vec<String>>(("KEYS", "ttl:idle:*")).len();
        let promoted_with = size();
        wait_until("the new primary is written to", || size() > promoted_with);
        assert!(servers.primary.is_primary(), "the store waited for an error");
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_replaces_a_crashed_primary() {
    survives_cluster_failover(Server::kill).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_replaces_a_hung_primary() {
    survives_cluster_failover(|primary| primary.freeze()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_is_found_when_no_known_primary_is_left() {
    let _turn = turn().await;
    let mut cluster = Cluster::start(1);
    let replica = cluster.add_replica(0);
    let store = connect(&cluster).await;
    let mut notifications = store.notifications().await.unwrap();
    let kv = kv(store, Events::off());
    cluster.primaries[0].kill();
    replica.run(("CLUSTER", "FAILOVER", "TAKEOVER"));
    eventually("writes work again", async || kv.set("key", "value").await.is_ok()).await;

    let gap = timeout(PATIENCE, notifications.next()).await.unwrap();
    assert!(matches!(gap, Some(Err(Error::EventsLost { .. }))));
    replica.run(("SET", "foreign", "", "PX", 1));
    assert_eq!(next(&mut notifications).await.as_bytes(), b"foreign");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_migration_loses_no_write_and_no_event() {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    let load = Load::start(connect(&cluster).await).await;
    // One stalls for longer than a command waits.
    cluster.migrate(128, 0, 1, || sleep(Duration::from_millis(1500)));
    for bucket in 1..8 {
        cluster.migrate(256 * bucket + 128, 0, 2, || sleep(Duration::from_millis(50)));
    }
    let missed = load.expect_recovery(&Vec::from_iter(&cluster.primaries)).await;
    assert_eq!(missed, (0, vec![]));
}

#[tokio::test(flavor = "multi_thread")]
async fn plain_values_are_read_from_both_ends_of_a_migration() {
    let _turn = turn().await;
    let cluster = Cluster::start(2);
    let (kv, keys) = (kv(connect(&cluster).await, Events::off()), names("key:", 2000));
    fill(&kv, &keys, HOUR).await;
    let read_all = async {
        for node in &cluster.primaries {
            assert!(node.query::<usize>(("CLUSTER", "COUNTKEYSINSLOT", 384)) > 0);
        }
        for key in &keys {
            assert_eq!(kv.require(key.as_str()).await.unwrap(), key);
        }
    };
    let runtime = tokio::runtime::Handle::current();
    tokio::task::block_in_place(|| cluster.migrate(384, 0, 1, || runtime.block_on(read_all)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_listing_misses_no_key_that_moves_to_a_node_it_has_scanned() {
    let _turn = turn().await;
    let cluster = Cluster::start(2);
    let (kv, keys) = (kv(connect(&cluster).await, Events::off()), names("key:", 400));
    fill(&kv, &keys, HOUR).await;
    let mut listing = kv.keys("").await.unwrap();
    let mut found = BTreeSet::from([next(&mut listing).await.to_string()]);
    tokio::task::block_in_place(|| {
        cluster.migrate(128, 0, 1, || ());
        cluster.migrate(256 * 63 + 128, 1, 0, || ());
    });
    while let Some(key) = listing.next().await {
        assert!(found.insert(key.unwrap().to_string()));
    }
    assert_eq!(found, keys);
}
