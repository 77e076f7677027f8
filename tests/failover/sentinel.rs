//! Finding the primary through Sentinels.

use std::time::Duration;

use tokio::time::sleep;
use tower_ttl::{Error, Events, store::Redis};

use crate::{
    rig::{conform, eventually, kv, turn},
    support::{Sentinels, Server},
};

#[tokio::test(flavor = "multi_thread")]
async fn a_primary_behind_a_sentinel_conforms() {
    let _turn = turn().await;
    let servers = Sentinels::start(1);
    conform(async |builder| builder.sentinel(&servers.urls(), Sentinels::NAME).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_primary_may_have_a_password_and_a_database_of_its_own() {
    let _turn = turn().await;
    let primary = Server::start(&[]);
    primary.run(("ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all"));
    let sentinel = Sentinels::watch(&primary, 1);
    let builder = Redis::builder().primary_url("redis://app:secret@127.0.0.1/2");
    let store = builder.sentinel(&[sentinel.url()], Sentinels::NAME).await.unwrap();
    let kv = kv(store, Events::off());
    kv.set("key", "value").await.unwrap();
    assert!(primary.query::<String>(("INFO", "keyspace")).contains("db2:keys=1"));
    assert!(primary.query::<String>(("CLIENT", "LIST")).contains("user=app"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_way_to_connect_is_refused() {
    let _turn = turn().await;
    let primary = Server::start(&[]);
    let sentinel = Sentinels::watch(&primary, 1);
    let error = Redis::connect(&sentinel.url()).await.unwrap_err();
    assert!(matches!(&error, Error::InvalidSetting { what } if what.contains("Redis::sentinel")));
    let error = Redis::sentinel(&[sentinel.url()], "unknown").await.unwrap_err();
    assert!(error.to_string().contains("No such master"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sentinel_that_missed_the_failover_is_not_believed() {
    let _turn = turn().await;
    let (mut servers, outdated) = (Sentinels::start(1), Server::start(&[]));
    let lagging = Sentinels::watch(&outdated, 1);
    servers.fail_over();
    let urls = [lagging.url(), servers.sentinels[0].url()];
    let kv = kv(Redis::sentinel(&urls, Sentinels::NAME).await.unwrap(), Events::off());
    eventually("the newer primary is written to", async || {
        kv.set("before", "").await.unwrap();
        servers.replica.query(("EXISTS", "ttl:before"))
    })
    .await;

    servers.sentinels[0].kill();
    sleep(Duration::from_millis(500)).await;
    kv.set("after", "").await.unwrap();
    assert!(servers.replica.query::<bool>(("EXISTS", "ttl:after")));
}
