//! Connections that the network drops without a word.

use std::time::Duration;

use tokio::time::sleep;
use tower_ttl::store::Redis;

use crate::{
    rig::{calls, connect_with},
    support::{Proxy, Server},
};

const KEEPALIVE: Duration = Duration::from_millis(100);

#[tokio::test]
async fn pings_keep_an_idle_connection_open() {
    let server = Server::start(&[]);
    let proxy = Proxy::start(&server).await;
    proxy.forget_idle_connections(10 * KEEPALIVE);
    let kv = connect_with(Redis::builder().keepalive(KEEPALIVE), &proxy.url()).await;
    kv.set("before", "x").await.unwrap();
    let hellos = calls(&server, "hello");
    sleep(15 * KEEPALIVE).await;
    kv.set("after", "x").await.unwrap();
    assert_eq!(calls(&server, "hello"), hellos);
    assert!((2..=20).contains(&calls(&server, "ping")));
}

#[tokio::test]
async fn a_connection_that_was_dropped_while_idle_costs_no_write() {
    let server = Server::start(&[]);
    let proxy = Proxy::start(&server).await;
    let kv = connect_with(Redis::builder().keepalive(KEEPALIVE), &proxy.url()).await;
    for (count, is_suspended) in [(1, false), (2, true)] {
        kv.ping().await.unwrap();
        proxy.black_hole();
        proxy.heal();
        // A process that was suspended has sent no ping.
        if is_suspended {
            std::thread::sleep(2 * KEEPALIVE);
        } else {
            sleep(2 * KEEPALIVE).await;
        }
        assert_eq!(kv.increment("count", 1).await.unwrap().value(), count);
    }
}
