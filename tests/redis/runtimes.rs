//! A store that outlives its tokio runtime, as one in a `static` does under `#[tokio::test]`.

use std::time::Duration;

use futures_util::StreamExt;
use tokio::{runtime::Runtime, time::timeout};
use tower::Layer;
use tower_ttl::{Error, Events, Expirations, Kv, TtlLayer, store::Redis};

use crate::{rig::HOUR, support::Server};

fn on_new_runtime<T>(work: impl Future<Output = T>) -> T {
    Runtime::new().unwrap().block_on(work)
}

async fn next<T>(events: &mut Expirations<T>) -> Result<T, Error> {
    timeout(Duration::from_secs(30), events.next()).await.expect("nothing came").unwrap()
}

/// Leaves the stream in the middle of a wait on the current runtime.
async fn wait_in_vain<T>(events: &mut Expirations<T>) {
    assert!(timeout(Duration::from_millis(30), events.next()).await.is_err());
}

#[test]
fn events_reach_old_and_new_subscribers_on_each_new_runtime() {
    let server = Server::start(&[]);
    let (kv, mut plain, mut member) = on_new_runtime(async {
        let store = Redis::connect(&server.url()).await.unwrap();
        let kv = Kv::new(TtlLayer::new(HOUR).events(Events::on_startup()).layer(store));
        let mut plain = kv.expirations().await.unwrap();
        let mut member = kv.expirations().group("workers").await.unwrap();
        wait_in_vain(&mut plain).await;
        wait_in_vain(&mut member).await;
        (kv, plain, member)
    });
    for key in ["first", "second"] {
        on_new_runtime(async {
            let mut fresh = kv.expirations().await.unwrap();
            kv.set(key, "value").ttl(Duration::from_millis(20)).await.unwrap();
            for events in [&mut fresh, &mut plain, &mut member] {
                let event = next(events).await.unwrap();
                assert_eq!(event.key().as_bytes(), key.as_bytes());
                event.ack().await.unwrap();
            }
        });
    }
}

#[test]
fn a_subscriber_that_only_waits_restarts_the_polling() {
    let server = Server::start(&[]);
    let (_kv, mut events) = on_new_runtime(async {
        let store = Redis::connect(&server.url()).await.unwrap();
        let kv = Kv::new(TtlLayer::new(HOUR).events(Events::on_startup()).layer(store));
        let events = kv.expirations().await.unwrap();
        kv.set("seat", "ada").ttl(Duration::from_millis(300)).await.unwrap();
        (kv, events)
    });
    assert_eq!(on_new_runtime(next(&mut events)).unwrap().value().unwrap(), "ada");
}

#[test]
fn notifications_report_the_gap_and_go_on() {
    let server = Server::start(&[]);
    let (_store, mut notifications) = on_new_runtime(async {
        let store = Redis::connect(&server.url()).await.unwrap();
        let mut notifications = store.notifications().await.unwrap();
        wait_in_vain(&mut notifications).await;
        (store, notifications)
    });
    on_new_runtime(async {
        assert!(matches!(next(&mut notifications).await, Err(Error::EventsLost { count: None })));
        server.run(("SET", "foreign", "", "PX", 1));
        assert_eq!(next(&mut notifications).await.unwrap().as_bytes(), b"foreign");
    });
}
