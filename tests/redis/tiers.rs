//! `Memory` in front of Redis, on several instances.

use std::time::Duration;

use tokio::time::sleep;
use tower::Layer;
use tower_ttl::{
    TtlLayer,
    store::{PrefixLayer, Redis},
};

use crate::{
    instance::Instance,
    rig::{HOUR, calls, eventually, left},
    support::{Proxy, Server},
};

async fn instance(url: &str) -> Instance {
    Instance::new(Redis::connect(url).await.unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_goes_when_another_instance_or_program_changes_the_key() {
    let server = Server::start(&[]);
    let (ours, theirs) = (instance(&server.url()).await, instance(&server.url()).await);
    for value in ["10", "12"] {
        theirs.kv.set("price", value).await.unwrap();
        ours.caches("price", value).await;
    }
    theirs.kv.delete("price").await.unwrap();
    eventually("the copy is gone", async || !ours.kv.has("price").await.unwrap()).await;

    let removals: [&[&str]; 4] = [
        &["DEL", "ttl:price"],
        &["PEXPIRE", "ttl:price", "1"],
        &["RENAME", "ttl:price", "elsewhere"],
        &["FLUSHALL"],
    ];
    for removal in removals {
        server.run(("SET", "ttl:price", "14"));
        ours.caches("price", "14").await;
        server.run(removal);
        eventually(removal[0], async || !ours.kv.has("price").await.unwrap()).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_of_an_unchanged_key_outlasts_many_heartbeats() {
    let server = Server::start(&[]);
    server.run(("SET", "ttl:price", "10"));
    let ours = instance(&server.url()).await;
    ours.caches("price", "10").await;
    sleep(Duration::from_millis(1200)).await;
    assert_eq!(left(&ours.front, "price").await, None);
    eventually("reads cost the server nothing", async || {
        let before = calls(&server, "get");
        ours.kv.require("price").await.unwrap() == "10" && calls(&server, "get") == before
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_copy_is_served_a_second_after_the_server_fell_silent() {
    let server = Server::start(&[]);
    let proxy = Proxy::start(&server).await;
    let builder = Redis::builder().timeout(Duration::from_secs(1));
    let ours = Instance::new(builder.connect(&proxy.url()).await.unwrap());
    server.run(("SET", "ttl:price", "10"));
    ours.caches("price", "10").await;
    proxy.black_hole();
    server.run(("SET", "ttl:price", "12"));
    sleep(Duration::from_secs(1)).await;
    assert!(ours.kv.get("price").await.is_err());
    proxy.heal();
    ours.caches("price", "12").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_while_the_connection_was_cut_is_not_missed() {
    let server = Server::start(&[]);
    let ours = instance(&server.url()).await;
    server.run(("SET", "ttl:price", "10"));
    ours.caches("price", "10").await;
    let mut unseen = redis::pipe();
    unseen.atomic().cmd("CLIENT").arg(("KILL", "TYPE", "normal")).set("ttl:price", "12");
    unseen.exec(&mut server.raw()).unwrap();
    ours.caches("price", "12").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn where_tracking_is_refused_a_copy_lasts_a_second() {
    let server = Server::start(&[]);
    server.run(("ACL", "SETUSER", "default", "-client|tracking"));
    server.run(("SET", "ttl:price", "10"));
    let ours = instance(&server.url()).await;
    ours.caches("price", "10").await;
    server.run(("SET", "ttl:price", "12"));
    sleep(Duration::from_secs(1)).await;
    assert_eq!(ours.kv.require("price").await.unwrap(), "12");
}

#[tokio::test(flavor = "multi_thread")]
async fn changes_are_reported_through_layers() {
    let server = Server::start(&[]);
    let prefixed = PrefixLayer::new("shop:").layer(Redis::connect(&server.url()).await.unwrap());
    let ours = Instance::new(TtlLayer::new(HOUR).layer(prefixed));
    for value in ["10", "12"] {
        server.run(("SET", "ttl:shop:price", value));
        // A late report of this write may drop the copy once more.
        eventually("the copy has no deadline", async || {
            ours.caches("price", value).await;
            ours.front.ttl("price").await.unwrap().is_some_and(|ttl| ttl.left().is_none())
        })
        .await;
    }
}
