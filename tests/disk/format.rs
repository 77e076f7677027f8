//! Format versions. A fixture is never written again: it stands for what users have stored.

use std::fs;

use futures_util::TryStreamExt;
use tower_ttl::{Error, store::Disk};

use crate::{
    requests::{lease, log_status, tagged},
    rig::{Rig, SECOND, indexed, left, stored},
    version_1::version_1,
};

#[tokio::test]
async fn version_1_opens_whole() {
    let rig = version_1();
    let kv = rig.open().await;
    let large = "x".repeat(600_000);
    let entries = [
        ("bare", "stored without the layer", None),
        ("copy", "a stream", Some(30)),
        ("idle", "an idle value", Some(20)),
        ("large", &large, Some(10)),
        ("permanent", "a permanent value", None),
        ("plain", "a plain value", Some(10)),
        ("stream", "a stream", Some(30)),
    ];
    let keys: Vec<_> = kv.keys("").await.unwrap().try_collect().await.unwrap();
    assert_eq!(keys.len(), entries.len());
    for (key, value, seconds) in entries {
        assert_eq!(left(&kv, key).await, seconds.map(|seconds| seconds * SECOND), "{key}");
        assert_eq!(kv.require(key).await.unwrap(), value);
    }
}

#[tokio::test]
async fn version_1_keeps_its_idle_time_and_its_cap_of_45_seconds() {
    let rig = version_1();
    let kv = rig.open().await;
    for seconds_left in [20, 15] {
        rig.clock.advance(15 * SECOND);
        kv.require("idle").await.unwrap();
        assert_eq!(left(&kv, "idle").await, Some(seconds_left * SECOND));
    }
}

#[tokio::test]
async fn version_1_keeps_its_due_index_and_the_uses_of_its_stream() {
    let rig = version_1();
    let disk = rig.disk().await;
    let kv = rig.over(&disk);
    assert!(kv.delete("stream").await.unwrap());
    assert_eq!(kv.require("copy").await.unwrap(), "a stream");
    rig.clock.advance(30 * SECOND);
    kv.sweep().await.unwrap();
    assert_eq!((stored(&disk).await, rig.stream_files().len()), (2, 0));
}

/// The fixture is that of version 1, migrated and then written to. It was not closed, so its last
/// commits are in the journal.
#[tokio::test]
async fn version_2_opens_whole() {
    let rig = Rig::of_fixture("disk-2");
    let disk = rig.disk().await;
    let kv = rig.over(&disk);
    let (old, large, stream) = ("x".repeat(600_000), "y".repeat(600_000), "z".repeat(70_000));
    let entries = [
        ("bare", "stored without the layer", None),
        ("copy", "a stream", Some(30)),
        ("enveloped", "7", Some(40)),
        ("idle", "an idle value", Some(20)),
        ("journal", "in the journal", Some(10)),
        ("large", &old, Some(10)),
        ("new large", &large, Some(10)),
        ("new stream", &stream, Some(10)),
        ("permanent", "a permanent value", None),
        ("stream", "a stream", Some(30)),
        ("tagged", "a tagged value", None),
    ];
    assert_eq!((stored(&disk).await, indexed(&disk).await), (entries.len(), 8));
    for (key, value, seconds) in entries {
        assert_eq!(left(&kv, key).await, seconds.map(|seconds| seconds * SECOND), "{key}");
        assert_eq!(kv.require(key).await.unwrap(), value);
    }
    assert_eq!(tagged(&disk, "tag").await, ["tagged"]);
    kv.clear().await.unwrap();
    assert!(rig.stream_files().is_empty());
}

/// Event 0 has a lease, event 1 was acknowledged and trimmed, and event 2 is new.
#[tokio::test]
async fn version_2_keeps_its_event_log() {
    let rig = Rig::of_fixture("disk-2");
    let disk = rig.disk().await;
    let status = log_status(&disk).await;
    assert_eq!((status.first, status.next, status.size.events), (2, 3, 2));
    assert_eq!(status.settings.unwrap().capacity, 99);
    for (repeat, expected) in [(true, (0, "leased", 2)), (false, (2, "new", 1))] {
        let (event, attempt) = lease(&disk, repeat).await.event.unwrap();
        assert_eq!((event.number, event.key.as_str().unwrap(), attempt), expected);
        assert_eq!(event.value.unwrap(), "a value");
    }
}

#[tokio::test]
async fn an_unknown_version_is_named_and_left_as_it_is() {
    for rig in [version_1(), Rig::new()] {
        fs::write(rig.path("FORMAT"), "tower-ttl disk 3\n").unwrap();
        let before = rig.contents();
        let error = Disk::open(&rig.dir).await.unwrap_err();
        assert!(matches!(error, Error::UnknownFormat { .. }), "{error:?}");
        assert!(error.to_string().contains("tower-ttl disk 3"));
        assert!(rig.contents() == before);
    }
}
