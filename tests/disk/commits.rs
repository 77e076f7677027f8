//! What a commit holds, and what readers see of it.

use std::sync::mpsc;

use futures_util::{
    StreamExt,
    future::{join, try_join_all},
};
use tower::{Layer, Service};
use tower_ttl::{
    Error, Expiry, Kv, Request, TtlLayer,
    protocol::{Check, Lifespan, Op, Timestamp},
    store::Disk,
    testing::Faulty,
};

use crate::{
    requests::{commit, list, put, putting},
    rig::{Folders, Rig, SECOND, TTL, body, clock, indexed, left, stored},
};

#[tokio::test]
async fn the_due_index_has_one_row_for_each_value_that_ends() {
    let rig = Rig::new();
    let disk = rig.disk().await;
    let kv = rig.over(&disk);
    for seconds in 1..5 {
        kv.set("key", "value").ttl(seconds * SECOND).await.unwrap();
        assert_eq!(indexed(&disk).await, 1);
    }
    kv.copy("key", "copy").await.unwrap();
    assert_eq!(indexed(&disk).await, 2);
    assert!(kv.expire("key", Expiry::Never).await.unwrap());
    assert_eq!((stored(&disk).await, indexed(&disk).await), (2, 1));
    kv.clear().await.unwrap();
    assert_eq!((stored(&disk).await, indexed(&disk).await), (0, 0));
}

#[tokio::test]
async fn a_deadline_before_those_that_were_listed_is_still_found() {
    let rig = Rig::new();
    let disk = rig.disk().await;
    let mut expected = Vec::new();
    for (key, millis) in [("c", 30), ("b", 30), ("a", 10)] {
        let mut entry = put(key, "", &[]);
        entry.attributes.lifespan = Lifespan::until(Timestamp::from_millis(millis));
        assert!(commit(&disk, putting([entry])).await.unwrap());
        expected.insert(0, key);
        assert!(list(&disk, Op::Due { now: Timestamp::from_millis(millis - 1) }).await.is_empty());
        assert_eq!(list(&disk, Op::Due { now: Timestamp::from_millis(99) }).await, expected);
    }
}

#[tokio::test]
async fn a_commit_that_fails_leaves_nothing_and_spares_those_beside_it() {
    let rig = Rig::new();
    let disk = rig.disk().await;
    let too_long = putting([put("first", "", &[]), put(&"k".repeat(70_000), "", &[])]);
    let mut unmet = putting([put("second", "", &[])]);
    unmet.checks.push(Check { key: "sound".into(), version: None });
    let results = tokio::join!(
        commit(&disk, putting([put("sound", "", &[])])),
        commit(&disk, too_long),
        commit(&disk, unmet)
    );
    assert!(matches!(results, (Ok(true), Err(Error::TooLarge { .. }), Ok(false))), "{results:?}");
    assert_eq!(list(&disk, Op::Keys { prefix: "".into() }).await, ["sound"]);
}

#[tokio::test]
async fn bytes_from_no_layer_come_back_exactly_and_expire_under_one() {
    const SPACED: &str = r#"{ "data": 7, "@unikvs/ttl": 1, "expiresAt": 1800000001000 }"#;
    let rig = Rig::new();
    let disk = rig.disk().await;
    let (bare, layered) = (Kv::new(disk.clone()), rig.over(&disk));
    for bytes in [&b"\xff@ttl\0 no envelope"[..], b"plain", SPACED.as_bytes()] {
        bare.set("key", bytes).await.unwrap();
        assert_eq!(bare.require("key").await.unwrap(), bytes);
        assert!(!bare.set("key", "other").if_equals("7").await.unwrap());
        assert!(bare.set("key", bytes).if_equals(bytes).await.unwrap());
    }
    layered.copy("key", "copy").await.unwrap();
    assert_eq!(layered.require("copy").await.unwrap(), "7");
    rig.clock.advance(SECOND);
    assert_eq!(layered.get("key").await.unwrap(), None);
    layered.sweep().await.unwrap();
    assert_eq!(stored(&disk).await, 0);
}

#[tokio::test]
async fn a_rename_is_one_write() {
    let rig = Rig::new();
    let store = Faulty::new(rig.disk().await);
    let kv = Kv::new(rig.layer().layer(store.clone()));
    kv.set("value", "token").await.unwrap();
    kv.set_stream("stream", body("token")).await.unwrap();
    let writes =
        store.count(|op: &Op| matches!(op, Op::Commit(_) | Op::Set { .. } | Op::Delete { .. }));
    for from in ["value", "stream"] {
        kv.rename(from, "moved").await.unwrap();
        assert_eq!(kv.get(from).await.unwrap(), None);
        assert_eq!(kv.require("moved").await.unwrap(), "token");
        assert_eq!(left(&kv, "moved").await, Some(TTL));
    }
    assert_eq!(writes.hits(), 2);
    assert_eq!((stored(store.get_ref()).await, indexed(store.get_ref()).await), (1, 1));
}

#[tokio::test]
async fn listings_and_clears_are_exact_around_the_size_of_a_page() {
    let folders = Folders::default();
    for count in [0, 1023, 1024, 1025, 4097] {
        let disk = folders.fresh().await;
        let kv = Kv::new(TtlLayer::new(TTL).clock(clock()).layer(disk.clone()));
        let keys = (0..count).map(|n| format!("b{n}")).chain(["", "a", "c"].map(String::from));
        try_join_all(keys.map(|key| kv.set(key, "").into_future())).await.unwrap();
        assert_eq!(kv.keys("b").await.unwrap().count().await, count);
        assert_eq!((stored(&disk).await, indexed(&disk).await), (count + 3, count + 3));
        disk.clone().call(Op::Clear { prefix: "b".into() }.into()).await.unwrap();
        assert_eq!((stored(&disk).await, indexed(&disk).await), (3, 3));
    }
}

/// Counts system calls that write, in a process that does nothing else.
#[cfg(target_os = "linux")]
#[test]
fn concurrent_writes_share_a_commit() {
    use crate::child::{self, Child};

    fn write_calls() -> u64 {
        let io = std::fs::read_to_string("/proc/self/io").unwrap();
        io.lines().find_map(|line| line.strip_prefix("syscw: ")).unwrap().parse().unwrap()
    }

    let Some(dir) = child::folder() else {
        let rig = Rig::new();
        let (_child, mut lines) = Child::start(rig.dir.path());
        let mut calls = || lines.next().unwrap().parse::<u64>().unwrap();
        let (apart, together) = (calls(), calls());
        return assert!(together * 2 < apart, "{together} calls together, {apart} apart");
    };
    // A runtime with an I/O driver is woken by a write, which would be counted.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async {
        let mut disk = Disk::open(dir).await.unwrap();
        for at_once in [1, 200] {
            let before = write_calls();
            // The writer is busy with this while the others are queued, however fast the disk is.
            let large = disk.call(Request::set("large", vec![7; 1 << 20]));
            for _ in 0..200 / at_once {
                let writes = (0..at_once).map(|n| disk.call(Request::set(n.to_string(), "value")));
                try_join_all(writes.collect::<Vec<_>>()).await.unwrap();
            }
            large.await.unwrap();
            child::say(write_calls() - before);
        }
    });
}

#[test]
fn a_read_of_the_files_waits_for_a_blocking_thread_instead_of_blocking_the_worker() {
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build();
    runtime.unwrap().block_on(async {
        let rig = Rig::new();
        let mut disk = rig.disk().await;
        let (release, released) = mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv());

        disk.call(Request::set("key", "value")).await.unwrap();
        let mut get = disk.call(Request::get("key"));
        assert!(futures_util::future::poll_immediate(&mut get).await.is_none());
        drop(release);
        assert!(matches!(get.await, Ok(tower_ttl::Response::Value(_))));
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cached_value_never_hides_an_acknowledged_write() {
    for cache in [0, 1 << 20] {
        let rig = Rig::new();
        let kv = Kv::new(rig.layer().layer(Disk::open_with_cache(&rig.dir, cache).await.unwrap()));
        let write = async {
            for n in 0..100 {
                kv.set("key", n.to_string()).await.unwrap();
                assert_eq!(kv.require("key").await.unwrap(), n.to_string());
            }
        };
        let read = async {
            while kv.get("key").await.unwrap().is_none_or(|value| value != "99") {
                tokio::task::yield_now().await;
            }
        };
        join(write, read).await;
    }
}

#[test]
fn reads_on_a_runtime_that_has_shut_down_fail_and_hold_up_no_others() {
    let (rig, runtime) = (Rig::new(), || tokio::runtime::Runtime::new().unwrap());
    let (ended, live) = (runtime().handle().clone(), runtime());
    let mut disk = live.block_on(rig.disk());
    for _ in 0..20 {
        assert!(ended.block_on(disk.call(Request::get("key"))).is_err());
    }
    let answer = live.block_on(disk.call(Request::get("key")));
    assert!(matches!(answer, Ok(tower_ttl::Response::Missing)));
}

#[tokio::test(start_paused = true)]
async fn paused_time_stands_still_while_writes_wait_for_the_disk() {
    let rig = Rig::new();
    let service = rig.layer().layer(rig.disk().await);
    let kv = Kv::new(tower::timeout::Timeout::new(service, SECOND));
    let began = tokio::time::Instant::now();
    // A write that waits for the handshake can be overtaken.
    kv.set("one key", "first").await.unwrap();
    try_join_all((0..50).map(|n| kv.set("one key", n.to_string()))).await.unwrap();
    assert!(began.elapsed() < SECOND);
    assert_eq!(kv.require("one key").await.unwrap(), "49");
}
