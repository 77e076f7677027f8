//! `Disk` and its event log under load.

#[path = "../support/pressure.rs"]
mod shared;

use futures_util::future::try_join_all;
use tower::{ServiceExt, service_fn};
use tower_ttl::{
    Error, Events, Request,
    protocol::{Op, Store},
};

use self::shared::{Writers, logged, with_events};
use crate::{
    eventually::eventually,
    model::hold_time,
    rig::{Folders, Rig, SECOND, files_in, noise, stored, tagged},
};

/// A value of this size has a file of its own.
const LARGE: usize = 600_000;

fn keeps_up(count: usize) {
    let (folders, writers) =
        (Folders::default(), Writers { count, yielding: false, events: false });
    shared::reclaiming_keeps_up(
        writers,
        async || folders.fresh().await,
        async |it| stored(it).await,
    );
}

#[test]
fn reclaiming_keeps_up_with_one_writer() {
    keeps_up(1);
}

#[test]
fn reclaiming_keeps_up_with_two_thousand_writers() {
    keeps_up(2000);
}

#[tokio::test]
async fn failing_events_leave_the_log_flat() -> Result<(), Error> {
    let rig = Rig::new();
    shared::failing_events_leave_the_log_flat(rig.disk().await).await
}

#[tokio::test(start_paused = true)]
async fn a_group_that_keeps_up_loses_no_large_value() -> Result<(), Error> {
    let (rig, _time) = (Rig::new(), hold_time());
    shared::a_group_that_keeps_up_loses_no_large_value(rig.disk().await).await
}

#[tokio::test]
async fn a_key_outside_the_chosen_prefixes_leaves_nothing_in_the_log() -> Result<(), Error> {
    let rig = Rig::new();
    let disk = rig.disk().await;
    let (kv, clock) = with_events(disk.clone(), Events::on_startup().only(["hold:"]));
    try_join_all(["hold:1", "session:1"].map(|key| kv.set(key, noise(0, LARGE)))).await?;
    clock.advance(SECOND);
    kv.sweep().await?;
    assert_eq!((logged(&disk).await, stored(&disk).await), (1, 0));
    eventually("one file is left", async || rig.stream_files().len() == 1).await;
    Ok(())
}

#[tokio::test]
async fn nothing_of_the_tag_index_outlives_its_entries() -> Result<(), Error> {
    let rig = Rig::new();
    let disk = rig.disk().await;
    let (kv, clock) = with_events(disk.clone(), Events::on_startup());
    try_join_all((0..1000).map(|n| kv.set(n.to_string(), "x").tag("t"))).await?;
    assert_eq!(tagged(&disk, "t").await.len(), 1000);
    clock.advance(SECOND);
    kv.sweep().await?;
    assert_eq!(tagged(&disk, "t").await.len(), 0);
    Ok(())
}

/// Plays a disk that has room for three large values, in entries or in events.
async fn small_disk(rig: &Rig) -> impl Store + use<> {
    let (disk, files) = (rig.disk().await, rig.path("streams"));
    service_fn(move |request: Request| {
        let puts = matches!(&request.op, Op::Commit(commit) if !commit.puts.is_empty());
        let (is_full, disk) = (puts && files_in(&files).len() >= 3, disk.clone());
        async move { if is_full { Err(Error::Full) } else { disk.oneshot(request).await } }
    })
}

#[tokio::test]
async fn events_that_nobody_needs_go_before_a_write_is_refused() -> Result<(), Error> {
    let rig = Rig::new();
    let (kv, clock) = with_events(small_disk(&rig).await, Events::on_startup());
    let write = async |n: u64| {
        clock.advance(SECOND);
        kv.set(n.to_string(), noise(n, LARGE)).await
    };
    for n in 0..10 {
        write(n).await?;
    }

    drop(kv.expirations().group("absent").await?);
    let mut written = Ok(());
    for n in 10..14 {
        written = write(n).await;
    }
    assert!(matches!(written, Err(Error::Full)), "a group's events were dropped");
    kv.delete_group("absent").await?;
    write(14).await
}
