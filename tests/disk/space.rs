//! The space of what was removed comes back by itself.

use std::{fs, time::SystemTime};

use futures_util::future::try_join_all;
use tower_ttl::{
    Expiry, Kv,
    protocol::{LogOp, LogReply, LogSize, Timestamp, Trim},
};

use crate::{
    eventually::eventually,
    requests::{log, log_events, put},
    rig::{Rig, SECOND, TTL, files_under, noise},
};

const SECRET: &str = "the secret of a session";

fn size(rig: &Rig) -> u64 {
    let files = files_under(&rig.path("data")).into_iter().flat_map(fs::metadata);
    files.map(|file| file.len()).sum()
}

fn holds_the_secret(rig: &Rig) -> bool {
    let has_it = |bytes: &Vec<u8>| bytes.windows(SECRET.len()).any(|at| at == SECRET.as_bytes());
    rig.contents().values().any(has_it)
}

async fn set_many(kv: &Kv, count: u64, len: usize) {
    let set = |n: u64| kv.set(n.to_string(), noise(n, len)).into_future();
    try_join_all((0..count).map(set)).await.unwrap();
}

#[tokio::test]
async fn the_size_that_decides_on_room_counts_the_indexes_of_long_keys() {
    let rig = Rig::new();
    let kv = rig.open().await;
    try_join_all((0..50).map(|n| kv.set(noise(n, 8000), "x").into_future())).await.unwrap();
    kv.close().await.unwrap();
    let kv = rig.open().await;
    let is_counted =
        async || kv.stats().await.unwrap().bytes.unwrap().abs_diff(size(&rig)) < 10_000;
    eventually("it has the size of the files", is_counted).await;
}

#[tokio::test]
async fn the_folder_shrinks_after_a_mass_expiry() {
    let rig = Rig::new();
    let kv = rig.open().await;
    kv.set("kept", "value").ttl(Expiry::Never).await.unwrap();
    set_many(&kv, 600, 15_000).await;
    assert!(size(&rig) > 9_000_000);
    rig.clock.advance(TTL);
    eventually("it shrank", async || size(&rig) < 300_000).await;
    kv.close().await.unwrap();
    assert_eq!(rig.open().await.require("kept").await.unwrap(), "value");
}

#[tokio::test]
async fn the_folder_shrinks_after_a_restart_too() {
    let rig = Rig::new();
    let kv = rig.open().await;
    set_many(&kv, 100, 15_000).await;
    kv.close().await.unwrap();
    let kv = rig.open().await;
    kv.clear().await.unwrap();
    kv.close().await.unwrap();
    let _kv = rig.open().await;
    eventually("it shrank", async || size(&rig) < 100_000).await;
}

#[tokio::test]
async fn overwritten_values_give_their_space_back() {
    let rig = Rig::new();
    let kv = rig.open().await;
    for _ in 0..12 {
        set_many(&kv, 50, 15_000).await;
    }
    eventually("it shrank", async || size(&rig) < 2 * 50 * 15_000).await;
}

#[tokio::test]
async fn trimmed_events_give_their_space_back() {
    let rig = Rig::new();
    let disk = rig.disk().await;
    let puts = (0..100).map(|n| put(&n.to_string(), noise(n, 15_000), &[]));
    log_events(&disk, puts.collect(), Timestamp::from_millis(0)).await;
    eventually("only the events were left", async || size(&rig) < 2_000_000).await;
    let limit = LogSize { events: 100, bytes: u64::MAX };
    let trim = Trim { below: 100, logged_before: Timestamp::NEVER, spare_needed: true, limit };
    let trimmed = log(&disk, LogOp::Trim(trim)).await;
    assert!(matches!(trimmed, Ok(LogReply::Trimmed(LogSize { events: 100, .. }))));
    eventually("it shrank", async || size(&rig) < 100_000).await;
}

#[tokio::test]
async fn one_expired_value_among_many_leaves_the_files_an_hour_after_the_last_purge() {
    let rig = Rig::new();
    let kv = rig.open().await;
    set_many(&kv, 100, 3000).await;
    kv.set("session", SECRET).ttl(SECOND).await.unwrap();
    kv.close().await.unwrap();
    assert!(holds_the_secret(&rig));

    let purged = fs::File::options().write(true).open(rig.path("data/purged")).unwrap();
    purged.set_modified(SystemTime::now() - 3597 * SECOND).unwrap();
    rig.clock.advance(SECOND);
    let kv = rig.open().await;
    eventually("the value left the files", async || !holds_the_secret(&rig)).await;
    assert!(kv.require("99").await.unwrap() == noise(99, 3000));
}
