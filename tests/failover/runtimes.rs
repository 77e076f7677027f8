//! Failovers after the runtime that connected the store has shut down.

use tokio::runtime::Runtime;
use tower_ttl::{Events, store::Redis};

use crate::{
    rig::{connect, eventually, kv, turn},
    support::{Cluster, Sentinels},
};

fn on_new_runtime<T>(work: impl Future<Output = T>) -> T {
    Runtime::new().unwrap().block_on(work)
}

#[test]
fn the_first_write_on_a_new_runtime_goes_to_the_sentinels_new_primary() {
    let _turn = on_new_runtime(turn());
    let servers = Sentinels::start(1);
    let kv = on_new_runtime(async {
        kv(Redis::sentinel(&servers.urls(), Sentinels::NAME).await.unwrap(), Events::off())
    });
    servers.fail_over();
    on_new_runtime(async { kv.set("key", "value").await.unwrap() });
    assert!(servers.replica.query::<bool>(("EXISTS", "ttl:key")));
}

#[test]
fn a_cluster_failover_is_followed_on_a_new_runtime() {
    let _turn = on_new_runtime(turn());
    let mut cluster = Cluster::start(1);
    let replica = cluster.add_replica(0);
    let kv = on_new_runtime(async { kv(connect(&cluster).await, Events::off()) });
    cluster.primaries[0].kill();
    replica.run(("CLUSTER", "FAILOVER", "TAKEOVER"));
    on_new_runtime(eventually("writes work again", async || kv.set("key", "value").await.is_ok()));
}
