//! Opening and closing a folder.

use std::{fs, future::pending};

use tower::Service;
use tower_ttl::{Error, Kv, Request, store::Disk};

use crate::{
    child::{self, Child},
    eventually::eventually,
    rig::{Rig, body, open_at, stored},
};

#[tokio::test]
async fn open_creates_the_folder_and_its_parents() {
    let rig = Rig::new();
    let dir = rig.path("not/yet/there");
    open_at(&dir).await.set("key", "value").await.unwrap();
    assert!(dir.join("data/journal").is_file());
    #[cfg(unix)]
    for path in crate::rig::files_in(&dir).into_iter().chain([dir]) {
        use std::os::unix::fs::MetadataExt;
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o077, 0, "others can use {path:?}");
    }
}

#[tokio::test]
async fn close_frees_the_folder_although_clones_and_downloads_remain() {
    let rig = Rig::new();
    let kv = rig.open().await;
    kv.set_stream("key", body("value")).await.unwrap();
    let _download = kv.stream("key").await.unwrap();
    kv.clone().close().await.unwrap();

    // `open` would wait a little for a lock.
    fs::File::open(rig.path("FORMAT")).unwrap().try_lock().unwrap();
    assert_eq!(rig.open().await.require("key").await.unwrap(), "value");
}

#[tokio::test]
async fn close_finishes_the_writes_that_were_queued() {
    let rig = Rig::new();
    let mut disk = rig.disk().await;
    (0..100).for_each(|n| drop(disk.call(Request::set(n.to_string(), "value"))));
    Kv::new(disk).close().await.unwrap();
    assert_eq!(stored(&rig.disk().await).await, 100);
}

#[tokio::test]
async fn a_closed_store_refuses_every_call_and_leaves_the_folder_alone() {
    let rig = Rig::new();
    let kv = Kv::new(rig.disk().await);
    kv.set("key", "value").await.unwrap();
    kv.require("key").await.unwrap();
    kv.close().await.unwrap();
    let before = rig.contents();

    assert!(matches!(kv.get("key").await, Err(Error::Closed)));
    assert!(matches!(kv.set("key", "new").await, Err(Error::Closed)));
    assert!(matches!(kv.set_stream("key", body("new")).await, Err(Error::Closed)));
    kv.close().await.unwrap();
    assert!(rig.contents() == before);
}

#[tokio::test]
async fn dropping_the_last_clone_frees_the_folder() {
    let rig = Rig::new();
    rig.open().await.set("key", "value").await.unwrap();
    eventually("it opened", async || Disk::open(&rig.dir).await.is_ok()).await;
}

#[tokio::test]
async fn a_second_open_in_one_process_is_refused() {
    let rig = Rig::new();
    let kv = rig.open().await;
    assert!(matches!(Disk::open(&rig.dir).await, Err(Error::InUse)));
    kv.set("key", "value").await.unwrap();
}

#[tokio::test]
async fn a_second_process_is_refused_until_the_first_is_gone() {
    if let Some(dir) = child::folder() {
        let kv = open_at(&dir).await;
        kv.set_stream("key", body("value")).await.unwrap();
        child::say("open");
        return pending().await;
    }
    let rig = Rig::new();
    let (first, mut lines) = Child::start(rig.dir.path());
    assert_eq!(lines.next().unwrap(), "open");
    let before = rig.contents();

    let error = Disk::open(&rig.dir).await.unwrap_err();
    assert!(matches!(error, Error::InUse) && error.to_string().contains("already open"));
    assert!(rig.contents() == before);
    first.kill();
    assert_eq!(rig.open().await.require("key").await.unwrap(), "value");
}
