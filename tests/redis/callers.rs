//! All callers share one connection, and none can spoil it for the others.

use futures_util::{FutureExt, future::try_join_all};
use tokio::runtime::Runtime;
use tower_ttl::Error;

use crate::{
    rig::{connect, start},
    support::Server,
};

#[tokio::test(flavor = "multi_thread")]
async fn each_of_many_callers_gets_its_own_reply() {
    let (server, kv) = start().await;
    server.run(("RPUSH", "ttl:list", "item"));
    let calls = (0..600_usize).map(async |number| {
        let (key, value) = (number.to_string(), number.to_string().repeat(number));
        kv.set(&key, value.clone()).await?;
        assert!(matches!(kv.get("list").await, Err(Error::Damaged { .. })));
        kv.require(&key).await.map(|read| assert_eq!(read, value))
    });
    try_join_all(calls).await.unwrap();
}

#[tokio::test]
async fn calls_that_are_awaited_late_hold_up_no_others() {
    let (server, kv) = start().await;
    for must_reconnect in [false, true] {
        kv.set("key", "value").await.unwrap();
        if must_reconnect {
            server.run(("CLIENT", "KILL", "TYPE", "normal"));
            // Lets the store see that.
            tokio::task::yield_now().await;
        }
        let mut late = Vec::from_iter((0..500).map(|_| kv.get("key")));
        assert!(late.iter_mut().all(|get| get.now_or_never().is_none()));
        assert_eq!(kv.require("key").await.unwrap(), "value");
        assert_eq!(try_join_all(late).await.unwrap(), vec![Some("value".into()); 500]);
    }
}

#[tokio::test]
async fn a_dropped_write_never_lands_after_a_later_delete() {
    let (_server, kv) = start().await;
    kv.set("key", "value").await.unwrap();
    assert!(kv.delete("key").await.unwrap());
    for turns in 0..20 {
        let mut writes = Vec::from_iter((0..300).map(|_| kv.set("key", "value")));
        assert!(writes.iter_mut().all(|set| set.now_or_never().is_none()));
        for _ in 0..turns % 4 {
            tokio::task::yield_now().await;
        }
        drop(writes);
        kv.delete("key").await.unwrap();
        assert_eq!(kv.get("key").await.unwrap(), None);
    }
}

#[tokio::test]
async fn a_guard_that_the_server_would_hang_up_on_is_not_sent() {
    let (_server, kv) = start().await;
    let refused = kv.delete("key").if_equals(vec![0; (512 << 20) + 1]).await;
    assert!(matches!(refused, Err(Error::TooLarge { .. })), "{refused:?}");
}

#[test]
fn a_store_outlives_the_runtime_that_connected_it() {
    let server = Server::start(&[]);
    let kv = Runtime::new().unwrap().block_on(connect(&server.url()));
    for key in ["first", "second"] {
        let claim = async { kv.set(key, "value").if_absent().await };
        assert!(Runtime::new().unwrap().block_on(claim).unwrap());
    }
}
