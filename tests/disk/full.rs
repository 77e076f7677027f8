//! A full disk, played by a limit on the size of a file. The limit holds for a whole process.

use std::path::Path;

use futures_util::future::{join, join_all};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tower_ttl::{Error, Kv, store::Disk};

use crate::{
    child::{self, Child},
    eventually::eventually,
    rig::{Rig, TTL, body, files_in, left, noise, open_at},
    version_1::{assert_entries, with_entries},
};

const VALUE: usize = 30_000;

async fn in_a_child(test: impl AsyncFnOnce(&Path)) {
    if let Some(dir) = child::folder() {
        // Unless it is handled, this signal ends the process.
        let _handler = signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).unwrap();
        test(&dir).await;
        return child::say("passed");
    }
    let rig = Rig::new();
    let (_child, lines) = Child::start(rig.dir.path());
    assert_eq!(lines.collect::<Vec<_>>(), ["passed"]);
}

fn limit_files_to(bytes: Option<u64>) {
    setrlimit(Resource::Fsize, Rlimit { current: bytes, ..getrlimit(Resource::Fsize) }).unwrap();
}

#[tokio::test]
async fn a_full_disk_is_named_destroys_nothing_and_is_recovered_from() {
    in_a_child(fill_and_recover).await;
}

#[tokio::test]
async fn a_write_is_refused_only_if_it_is_not_stored_wherever_the_room_ends() {
    in_a_child(async |dir| {
        let mut refused = 0;
        for pages in 1..40 {
            let kv = Kv::new(Disk::open_with_cache(dir.join(pages.to_string()), 0).await.unwrap());
            limit_files_to(Some(pages * 777));
            for n in 0..12 {
                let written = kv.set(n.to_string(), noise(n, 3000)).await;
                assert!(matches!(written, Ok(()) | Err(Error::Full)), "{written:?}");
                assert_eq!(kv.has(n.to_string()).await.unwrap(), written.is_ok(), "{pages} {n}");
                refused += usize::from(written.is_err());
            }
            limit_files_to(None);
        }
        assert!(refused > 0);
    })
    .await;
}

#[tokio::test]
async fn a_migration_that_runs_out_of_room_changes_nothing_and_succeeds_later() {
    in_a_child(async |_| {
        let rig = with_entries(1000);
        let before = rig.contents();
        for room in [0, 30, 1000, 100_000] {
            limit_files_to(Some(room));
            let opened = Disk::open(&rig.dir).await;
            limit_files_to(None);
            assert!(matches!(opened, Err(Error::Full)), "{opened:?}");
            assert!(rig.contents() == before);
        }
        assert_entries(&rig, 1000).await;
    })
    .await;
}

#[tokio::test]
async fn a_table_that_does_not_fit_loses_nothing_and_leaves_no_part_behind() {
    in_a_child(async |dir| {
        let kv = open_at(dir).await;
        kv.set("key", noise(1, VALUE)).await.unwrap();
        limit_files_to(Some(VALUE as u64));
        kv.close().await.unwrap();
        limit_files_to(None);
        assert!(files_in(&dir.join("data/tables")).is_empty());
        assert!(open_at(dir).await.require("key").await.unwrap() == noise(1, VALUE));
    })
    .await;
}

async fn fill_and_recover(dir: &Path) {
    let kv = open_at(dir).await;
    kv.set_stream("stream", body("old")).await.unwrap();
    kv.set("doomed", "value").await.unwrap();

    let room = 2 << 20;
    limit_files_to(Some(room));
    let written = fill(&kv).await;
    let too_much = noise(0, room as usize + 1);
    let refused = kv.set_stream("stream", body(too_much.clone())).await;
    assert!(matches!(refused, Err(Error::Full)), "{refused:?}");
    eventually("the upload was removed", async || files_in(&dir.join("streams")).len() == 1).await;

    // Those of the first size go into the database, and the others into files.
    let values = [too_much.slice(..400_000), too_much.clone()];
    let overwrites =
        join_all((0..8).map(|n| kv.set(n.to_string(), values[n % 2].clone()).into_future()));
    let meanwhile = async {
        assert!(kv.delete("doomed").await.unwrap());
        assert_whole(&kv, written).await;
    };
    let (refused, ()) = join(overwrites, meanwhile).await;
    assert!(refused.iter().all(|each| matches!(each, Err(Error::Full))), "{refused:?}");

    limit_files_to(None);
    kv.set("value", too_much.clone()).await.unwrap();
    kv.set_stream("upload", body(too_much.clone())).await.unwrap();
    kv.close().await.unwrap();
    let kv = open_at(dir).await;
    assert_whole(&kv, written).await;
    assert!(kv.require("value").await.unwrap() == too_much);
    assert!(kv.require("upload").await.unwrap() == too_much);
}

/// Gives how many values there was room for.
async fn fill(kv: &Kv) -> u64 {
    for count in 0..1000 {
        if let Err(error) = kv.set(count.to_string(), noise(count, VALUE)).await {
            assert!(matches!(error, Error::Full) && count > 8, "{error:?} after {count} values");
            return count;
        }
    }
    panic!("the limit had no effect");
}

async fn assert_whole(kv: &Kv, written: u64) {
    for n in 0..written {
        assert!(kv.require(n.to_string()).await.unwrap() == noise(n, VALUE));
        assert_eq!(left(kv, &n.to_string()).await, Some(TTL));
    }
    assert_eq!(kv.get(written.to_string()).await.unwrap(), None);
    assert_eq!(kv.get("doomed").await.unwrap(), None);
    assert_eq!(kv.require("stream").await.unwrap(), "old");
}
