//! What a Cluster costs while it is idle, and its health.

use tower_ttl::{Error, Events};

use crate::{
    idle::{commands_per_second, expect_wakeups},
    rig::{connect, kv, turn},
    support::Cluster,
};

#[tokio::test]
async fn an_idle_instance_sends_each_primary_a_few_commands_a_second_and_is_woken() {
    let _turn = turn().await;
    let mut cluster = Cluster::start(3);
    let idle = kv(connect(&cluster).await, Events::on_startup());
    let (rates, mut listener) = commands_per_second(&idle, &cluster.primaries).await;
    assert!(rates.iter().all(|&rate| rate <= 5.0), "{rates:?}");
    expect_wakeups(&kv(connect(&cluster).await, Events::off()), &mut listener).await;

    idle.ping().await.unwrap();
    let used = |server: &crate::support::Server| {
        server.query::<redis::InfoDict>(("INFO", "memory")).get::<u64>("used_memory")
    };
    assert!(idle.stats().await.unwrap().bytes > cluster.primaries.iter().map(used).max().unwrap());
    cluster.primaries[2].kill();
    assert!(matches!(idle.ping().await, Err(Error::Unavailable(_))));
}
