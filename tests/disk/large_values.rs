//! Values over 512 KiB are in files, and still behave as values.

use std::fs;

use tower::ServiceExt;
use tower_ttl::{Expiry, Request};

use crate::{
    eventually::eventually,
    rig::{Rig, SECOND, TTL, assert_damaged, left, noise},
};

const LARGEST_INLINE: usize = 512 << 10;

#[tokio::test]
async fn a_value_gets_a_file_from_one_byte_over_the_threshold() {
    let rig = Rig::new();
    let kv = rig.open().await;
    for (len, files) in [(LARGEST_INLINE + 1, 1), (LARGEST_INLINE, 0), ((4 << 20) + 1, 1)] {
        kv.set("key", noise(1, len)).await.unwrap();
        assert_eq!(rig.stream_files().len(), files);
        assert!(kv.require("key").await.unwrap() == noise(1, len));
    }
    assert!(fs::metadata(rig.path("data/journal")).unwrap().len() < 1 << 20);
}

#[tokio::test]
async fn conditions_and_renewals_work_on_a_large_value_and_do_not_rewrite_it() {
    let rig = Rig::new();
    let kv = rig.open().await;
    let (value, other) = (noise(1, LARGEST_INLINE + 1), noise(2, LARGEST_INLINE + 1));
    kv.set("key", value.clone()).ttl(Expiry::Idle { idle: TTL, max: None }).await.unwrap();
    let files = rig.stream_files();

    rig.clock.advance(SECOND);
    assert!(kv.require("key").await.unwrap() == value);
    assert_eq!(left(&kv, "key").await, Some(TTL));
    assert!(!kv.delete("key").if_equals(other.clone()).await.unwrap());
    assert!(kv.expire("key", SECOND).if_equals(value.clone()).await.unwrap());
    assert_eq!(rig.stream_files(), files);

    assert!(kv.set("key", other.clone()).if_equals(value).await.unwrap());
    assert!(kv.take("key").await.unwrap() == Some(other));
    eventually("the files were removed", async || rig.stream_files().is_empty()).await;
}

#[tokio::test]
async fn a_damaged_large_value_is_an_error() {
    let rig = Rig::new();
    let kv = rig.open().await;
    kv.set("key", noise(1, LARGEST_INLINE + 1)).await.unwrap();
    fs::write(&rig.stream_files()[0], noise(2, LARGEST_INLINE + 1)).unwrap();
    assert_damaged(kv.get("key").await.map(drop));
}

#[tokio::test]
async fn what_needs_no_payload_does_not_read_the_file_of_a_large_value() {
    let rig = Rig::new();
    let kv = rig.open().await;
    kv.set("key", noise(1, LARGEST_INLINE + 1)).await.unwrap();
    fs::write(&rig.stream_files()[0], "any read of this would fail").unwrap();
    assert!(kv.has("key").await.unwrap());
    assert!(kv.expire("key", SECOND).await.unwrap());
    kv.copy("key", "copy").await.unwrap();
    kv.rename("copy", "moved").await.unwrap();
    assert_eq!(left(&kv, "moved").await, Some(SECOND));
    assert_eq!(rig.stream_files().len(), 1);
}

#[tokio::test]
async fn large_bytes_from_no_layer_come_back_as_bytes() {
    let (rig, value) = (Rig::new(), noise(1, LARGEST_INLINE + 1));
    let disk = rig.disk().await;
    disk.clone().oneshot(Request::set("key", value.clone())).await.unwrap();
    let found = disk.oneshot(Request::get("key")).await.unwrap().into_value().unwrap();
    assert!(found.unwrap().into_bytes().unwrap() == value);
}
