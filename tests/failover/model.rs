//! Random histories on a Cluster, checked against a simple model.

#[path = "../support/model/mod.rs"]
mod driver;

use tower_ttl::store::Redis;

use self::driver::{check, server_clock::ServerClock};
use crate::{
    rig::turn,
    support::{ClockProxy, Cluster, FAR_FUTURE, Server},
};

#[tokio::test]
async fn a_cluster_follows_the_model() {
    let _turn = turn().await;
    let clock = ServerClock::new(FAR_FUTURE);
    let start_proxy = async |node: &Server| ClockProxy::start(node, clock.reader()).await;
    let (_cluster, proxies) = Cluster::behind(3, start_proxy, ClockProxy::port).await;
    check(6, async |targets| {
        clock.follow(targets);
        let builder = Redis::builder().prefix(format!("{}:", uuid::Uuid::new_v4()));
        targets.add_server(builder.cluster(&[proxies[0].url()]).await.unwrap())
    })
    .await;
}
