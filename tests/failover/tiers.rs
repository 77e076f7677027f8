//! `Memory` in front of a Cluster and of Sentinels, while keys move between servers.

use tower_ttl::{Events, store::Redis};

use crate::{
    instance::Instance,
    rig::{connect, eventually, kv, names, turn},
    support::{Cluster, Sentinels, Server},
};

#[tokio::test(flavor = "multi_thread")]
async fn copies_follow_the_new_primary_after_a_failover() {
    let _turn = turn().await;
    let servers = Sentinels::start(1);
    let ours = Instance::new(Redis::sentinel(&servers.urls(), Sentinels::NAME).await.unwrap());
    servers.primary.run(("SET", "ttl:price", "10"));
    ours.caches("price", "10").await;
    servers.fail_over();
    for value in ["12", "14"] {
        servers.replica.run(("SET", "ttl:price", value));
        ours.caches("price", value).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn copies_follow_every_node_and_a_slot_that_moves_to_a_new_one() {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    // The last node gives up its slots, and so is no longer in the map.
    let (first, last) = (&cluster.primaries[0], &cluster.primaries[2]);
    let id = |node: &Server| node.query::<String>(("CLUSTER", "MYID"));
    let slots = 2 * 16_384 / 3..16_384;
    for node in cluster.primaries.iter().rev() {
        node.run(("CONFIG", "SET", "cluster-allow-replica-migration", "no"));
        let (mut moves, owner) = (redis::pipe(), id(first));
        slots
            .clone()
            .for_each(|slot| _ = moves.cmd("CLUSTER").arg(("SETSLOT", slot, "NODE", &owner)));
        moves.exec(&mut node.raw()).unwrap();
    }
    let ours = Instance::new(connect(&cluster).await);
    let theirs = kv(connect(&cluster).await, Events::off());
    let keys = names("key", 20);
    let update = async |value: &'static str| {
        for key in &keys {
            eventually("the write is taken", async || theirs.set(key, value).await.is_ok()).await;
            ours.caches(key, value).await;
        }
    };
    update("10").await;
    update("12").await;

    let stored = first.query::<Vec<String>>(("KEYS", "ttl:{*}key*")).remove(0);
    let slot: usize = first.query(("CLUSTER", "KEYSLOT", &stored));
    let key = stored.split_once('}').unwrap().1;
    tokio::task::block_in_place(|| {
        cluster.migrate(slot, 0, 2, || {
            tokio::runtime::Handle::current().block_on(async {
                for value in ["14", "16"] {
                    // No script runs on a slot that is moving, so only a plain set can leave a copy.
                    let _ = ours.kv.set(key, "ours").await;
                    let mut write = redis::pipe();
                    write.cmd("ASKING").set(&stored, value).exec(&mut last.raw()).unwrap();
                    let is_read = async || ours.kv.require(key).await.is_ok_and(|it| it == value);
                    eventually("the other program's write is read", is_read).await;
                }
            });
        });
    });
    update("18").await;
}
