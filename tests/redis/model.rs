//! Random histories on a real server, checked against a simple model.

#[path = "../support/model/mod.rs"]
mod driver;

use tower_ttl::store::Redis;

use self::driver::{check, server_clock::ServerClock};
use crate::support::{ClockProxy, FAR_FUTURE, Server};

#[tokio::test]
async fn one_server_follows_the_model() {
    let (server, clock) = (Server::start(&[]), ServerClock::new(FAR_FUTURE));
    let proxy = ClockProxy::start(&server, clock.reader()).await;
    check(16, async |targets| {
        clock.follow(targets);
        let builder = Redis::builder().prefix(format!("{}:", uuid::Uuid::new_v4()));
        targets.add_server(builder.connect(&proxy.url()).await.unwrap())
    })
    .await;
}
