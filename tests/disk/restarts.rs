//! Deadlines outlive the process, and need nothing of the layer's memory.

use futures_util::future::try_join_all;
use tower::Layer;
use tower_ttl::{Expiry, Kv};

use crate::{
    eventually::eventually,
    rig::{Rig, SECOND, TTL, body, indexed, left, noise, stored},
};

async fn closed_with_a_value_and_a_stream() -> Rig {
    let rig = Rig::new();
    let kv = rig.open().await;
    kv.set("value", "plain").ttl(TTL).await.unwrap();
    kv.set_stream("stream", body("streamed")).ttl(TTL).await.unwrap();
    kv.close().await.unwrap();
    rig
}

async fn set_many(kv: &Kv, prefix: &str, count: u64, len: usize) {
    let set = |n| kv.set(format!("{prefix}{n}"), noise(n, len)).into_future();
    try_join_all((0..count).map(set)).await.unwrap();
}

#[tokio::test]
async fn ten_seconds_reopened_at_four_have_six_left() {
    let rig = closed_with_a_value_and_a_stream().await;
    rig.clock.advance(4 * SECOND);
    let kv = rig.open().await;
    for (key, value) in [("value", "plain"), ("stream", "streamed")] {
        assert_eq!(left(&kv, key).await, Some(6 * SECOND));
        assert_eq!(kv.require(key).await.unwrap(), value);
    }
}

#[tokio::test]
async fn ten_seconds_reopened_at_ten_are_gone() {
    let rig = closed_with_a_value_and_a_stream().await;
    rig.clock.advance(TTL);
    let kv = rig.open().await;
    for key in ["value", "stream"] {
        assert!(!kv.has(key).await.unwrap());
        assert_eq!(kv.get(key).await.unwrap(), None);
    }
}

#[tokio::test]
async fn what_expired_while_closed_is_reclaimed_without_any_call() {
    let rig = closed_with_a_value_and_a_stream().await;
    rig.clock.advance(TTL);
    let disk = rig.disk().await;
    assert_eq!((stored(&disk).await, rig.stream_files().len()), (2, 1));

    let _kv = rig.over(&disk);
    let reclaimed = async || stored(&disk).await == 0 && rig.stream_files().is_empty();
    eventually("both were reclaimed", reclaimed).await;
    assert_eq!(indexed(&disk).await, 0);
}

#[tokio::test]
async fn a_renewal_outlives_a_restart() {
    let rig = Rig::new();
    let kv = rig.open().await;
    kv.set("key", "value").ttl(Expiry::Idle { idle: TTL, max: None }).await.unwrap();
    rig.clock.advance(4 * SECOND);
    kv.require("key").await.unwrap();
    kv.close().await.unwrap();
    assert_eq!(left(&rig.open().await, "key").await, Some(TTL));
}

#[tokio::test]
async fn the_layer_holds_no_records_and_listings_span_pages() {
    let rig = closed_with_a_value_and_a_stream().await;
    let disk = rig.disk().await;
    let service = rig.layer().layer(disk.clone());
    let kv = Kv::new(service.clone());
    set_many(&kv, "key", 1100, 10).await;
    kv.require("value").await.unwrap();
    kv.copy("stream", "copy").await.unwrap();
    kv.set_stream("upload", body("streamed")).await.unwrap();
    assert_eq!(service.record_count(), 0);
    assert_eq!((stored(&disk).await, indexed(&disk).await), (1104, 1104));

    rig.clock.advance(TTL);
    kv.sweep().await.unwrap();
    assert_eq!((stored(&disk).await, service.record_count()), (0, 0));
}
