//! What callers are told, and what the store holds on to, while the server stalls or is down.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join_all, try_join_all};
use tokio::time::timeout;
use tower_ttl::{Error, store::Redis};

use crate::{
    pressure::{Writers, reclaiming_keeps_up},
    rig::{MINUTE, connect_with, eventually, start, stored_keys},
    support::Server,
};

#[tokio::test]
async fn a_stalled_server_is_sent_only_so_much_and_callers_are_told() {
    let server = Server::start(&[]);
    let kv = connect_with(Redis::builder().timeout(MINUTE), &server.url()).await;
    kv.set("first", "loads the script").await.unwrap();
    server.freeze();
    let value = Bytes::from(vec![b'x'; 1 << 20]);
    let impatient = (0..64)
        .map(|key| timeout(Duration::from_millis(100), kv.set(key.to_string(), value.clone())));
    assert!(join_all(impatient).await.iter().all(Result::is_err));
    assert!(matches!(kv.set("patient", "x").await, Err(Error::Overloaded)));
    assert!(matches!(kv.get("first").await, Err(Error::Overloaded)));

    server.thaw();
    eventually("service has resumed", async || kv.has("first").await.is_ok()).await;
    assert!(stored_keys(&server).len() <= 17);
}

#[tokio::test]
async fn a_burst_past_the_bound_waits_for_a_server_that_answers() {
    let (server, kv) = start().await;
    let value = Bytes::from(vec![b'x'; 1 << 20]);
    try_join_all((0..64).map(|key| kv.set(key.to_string(), value.clone()))).await.unwrap();
    assert_eq!(stored_keys(&server).len(), 64);
}

#[tokio::test]
async fn once_a_server_is_known_to_be_down_calls_fail_quickly() {
    for hangs in [false, true] {
        let mut server = Server::start(&[]);
        let kv =
            connect_with(Redis::builder().timeout(Duration::from_secs(2)), &server.url()).await;
        if hangs {
            server.freeze();
        } else {
            server.stop();
        }
        // If each waited out its own retries or its time-out, these would take minutes.
        let sets = async {
            for _ in 0..200 {
                let failed = kv.set("key", "value").await;
                assert!(matches!(failed, Err(Error::Unavailable(_) | Error::OutcomeUnknown(_))));
            }
        };
        timeout(MINUTE / 2, sets).await.unwrap();
        if hangs {
            server.thaw();
        } else {
            server.restart();
        }
        eventually("service has resumed", async || kv.set("key", "value").await.is_ok()).await;
    }
}

#[test]
fn events_keep_up_with_two_thousand_writers() {
    let server = Server::start(&[]);
    let fresh = async || {
        server.run("FLUSHALL");
        Redis::connect(&server.url()).await.unwrap()
    };
    let unreported = async |_: &Redis| server.query(("ZCARD", "ttl#ttl:due"));
    reclaiming_keeps_up(Writers { count: 2000, yielding: true, events: true }, fresh, unreported);
}
