//! A holder that cannot renew its lease learns of the loss before the next one begins.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::{runtime::Builder, time::sleep};
use tower_ttl::Events;

use crate::{
    events::{expect_all, watch},
    rig::{MINUTE, connect, start},
    shared::{a_holder_learns_of_its_loss_first, await_lease},
    support::{Proxy, Server},
};

#[tokio::test]
async fn a_holder_that_is_cut_off_learns_of_its_loss_first() {
    let (server, rival) = start().await;
    let proxy = Proxy::start(&server).await;
    let holder = connect(&proxy.url()).await;
    a_holder_learns_of_its_loss_first(&holder, || proxy.black_hole(), &rival).await;
}

#[test]
fn a_holder_whose_runtime_is_paused_learns_of_its_loss_as_it_wakes() {
    let server = Server::start(&[]);
    let [paused, running] = [(); 2].map(|()| Builder::new_current_thread().enable_all().build());
    let (paused, running) = (paused.unwrap(), running.unwrap());
    let take = async || await_lease(&connect(&server.url()).await).await;
    let first = paused.block_on(take());
    let second = running.block_on(take());
    assert!(first.is_lost() && second.fence() > first.fence());
    paused.block_on(async {
        assert!(first.lost().now_or_never().is_some());
        assert!(!first.release().await.unwrap());
    });
    assert!(running.block_on(second.release()).unwrap());
}

#[tokio::test]
async fn reserved_keys_make_no_events_and_outlive_a_clear() {
    let server = Server::start(&[]);
    let (kv, mut readers) = watch(&server, Events::on_startup()).await;
    let reserved = [tower_ttl::protocol::RESERVED_PREFIX, b"own"].concat();
    kv.set(&reserved, "x").await.unwrap();
    sleep(Duration::from_millis(10)).await;
    kv.set("plain", "x").await.unwrap();
    expect_all(&mut readers, &["plain=x"]).await;
    kv.set(&reserved, "x").ttl(MINUTE).await.unwrap();
    kv.clear().await.unwrap();
    assert!(kv.has(&reserved).await.unwrap());
}
