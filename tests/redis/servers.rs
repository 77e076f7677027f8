//! Servers that would give wrong answers, or on which writes would fail.

use std::time::Duration;

use tokio::time::sleep;
use tower_ttl::{Error, store::Redis};

use crate::{
    conformance::Stores,
    rig::{connect_with, start},
    support::{Cluster, Proxy, Server},
};

const EVICTING: [&str; 4] = ["--maxmemory", "64mb", "--maxmemory-policy", "volatile-lru"];

/// A server that follows itself is a replica that keeps its data, and hears of no change.
fn demote(server: &Server) {
    server.run(("REPLICAOF", "127.0.0.1", server.port()));
}

#[tokio::test]
async fn a_replica_is_refused_even_if_it_takes_writes() {
    let server = Server::start(&["--replica-read-only", "no"]);
    demote(&server);
    let error = Redis::connect(&server.url()).await.unwrap_err();
    assert!(
        matches!(&error, Error::InvalidSetting { what } if what.contains("replica")),
        "{error}"
    );
}

#[tokio::test]
async fn a_demoted_primary_serves_nothing_until_it_is_promoted() {
    for reconnects in [false, true] {
        let (server, kv) = start().await;
        kv.set("token", "value").await.unwrap();
        kv.require("token").await.unwrap();
        demote(&server);
        if reconnects {
            server.run(("CLIENT", "KILL", "TYPE", "normal"));
        }
        // The role is checked at most once a millisecond.
        sleep(Duration::from_millis(2)).await;
        let gets = futures_util::future::join_all((0..20).map(|_| kv.get("token"))).await;
        assert!(gets.iter().all(|get| matches!(get, Err(Error::Unavailable(_)))), "{gets:?}");

        server.run(("REPLICAOF", "NO", "ONE"));
        assert_eq!(kv.require("token").await.unwrap(), "value");
    }
}

#[tokio::test]
async fn an_evicting_server_is_refused_unless_eviction_is_allowed() {
    let server = Server::start(&EVICTING);
    for policy in ["volatile-lru", "volatile-ttl", "allkeys-lfu"] {
        server.run(("CONFIG", "SET", "maxmemory-policy", policy));
        let Err(Error::InvalidSetting { what }) = Redis::connect(&server.url()).await else {
            panic!("{policy} was not refused");
        };
        assert!([policy, "noeviction", "allow_eviction()"].iter().all(|word| what.contains(word)));
    }
    let cache = connect_with(Redis::builder().allow_eviction(), &server.url()).await;
    cache.set("key", "value").await.unwrap();
}

#[tokio::test]
async fn a_server_that_cannot_evict_or_will_not_say_is_accepted() {
    let silent = [&EVICTING[..], &["--rename-command", "INFO", ""]].concat();
    for args in [&EVICTING[..2], &EVICTING[2..], &silent] {
        let server = Server::start(args);
        Redis::connect(&server.url()).await.unwrap();
    }
}

#[tokio::test]
async fn a_server_without_scripts_or_their_first_line_is_refused() {
    let (server, without) = (Server::start(&[]), Server::start(&["--rename-command", "EVAL", ""]));
    let proxy = Proxy::start(&server).await;
    // Lua then reads the line as code, as on a server that does not know it.
    proxy.replace("#!lua", "# lua");
    for url in [proxy.url(), without.url()] {
        let error = Redis::connect(&url).await.unwrap_err();
        assert!(
            matches!(&error, Error::InvalidSetting { what } if what.contains("#!lua")),
            "{error}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sharded_database_behind_one_address_needs_a_hash_tag_in_the_prefix() {
    let cluster = Cluster::start(1);
    let proxy = Proxy::start(&cluster.primaries[0]).await;
    proxy.replace("$4\r\nmode\r\n$7\r\ncluster", "$4\r\nmode\r\n$10\r\nstandalone");
    let error = Redis::connect(&proxy.url()).await.unwrap_err();
    assert!(matches!(&error, Error::InvalidSetting { what } if what.contains("{app}:")), "{error}");
    Stores::new(Redis::builder(), proxy.url()).under("{app}:").conform().await;
}
