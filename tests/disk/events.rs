//! The event log in the database.

#[path = "../support/event_log.rs"]
pub(crate) mod log;
#[path = "../support/events.rs"]
pub(crate) mod reading;

use tempfile::TempDir;
use tower_ttl::{Events, store::Disk};

use self::{
    log::{SECOND, Watched, cases},
    reading::{expect, next},
};
use crate::{
    eventually::eventually,
    rig::{files_in, noise},
};

cases!(#[tokio::test] dir = TempDir::new().unwrap() => Disk::open(&dir).await.unwrap());

async fn open(dir: &TempDir, events: Events, seconds: u32) -> Watched {
    Watched::at(Disk::open(dir).await.unwrap(), events, seconds)
}

#[tokio::test]
async fn what_lapses_while_nothing_runs_arrives_afterwards_with_its_value() {
    let dir = TempDir::new().unwrap();
    let before = open(&dir, Events::on_startup(), 0).await;
    drop(before.join("workers").await);
    before.kv.set("seat", "ada").await.unwrap();
    before.kv.close().await.unwrap();
    let after = open(&dir, Events::on_startup(), 3 * 86_400).await;
    expect(&mut after.join("workers").await, &["seat=ada"]).await;
}

#[tokio::test]
async fn a_restart_repeats_only_what_was_not_acknowledged() {
    let dir = TempDir::new().unwrap();
    let before = open(&dir, Events::on_startup(), 0).await;
    let mut member = before.join("workers").await;
    before.lapse(&["dropped", "handled", "unread"]).await;
    let dropped = next(&mut member).await.unwrap();
    expect(&mut member, &["handled=x"]).await;
    before.kv.close().await.unwrap();
    assert!(dropped.ack().await.is_err());

    let after = open(&dir, Events::on_startup(), 10).await;
    let mut member = after.join("workers").await;
    assert_eq!(next(&mut member).await.unwrap().id(), dropped.id());
    expect(&mut member, &["unread=x"]).await;
}

#[tokio::test]
async fn a_service_with_events_off_still_logs_for_a_group() {
    let dir = TempDir::new().unwrap();
    let first = open(&dir, Events::on_startup(), 0).await;
    drop(first.join("workers").await);
    first.kv.close().await.unwrap();
    let second = open(&dir, Events::off(), 10).await;
    second.lapse(&["a"]).await;
    second.kv.close().await.unwrap();
    let third = open(&dir, Events::on_startup(), 20).await;
    expect(&mut third.join("workers").await, &["a=x"]).await;
}

#[tokio::test]
async fn the_event_of_a_large_value_keeps_its_file_until_it_is_trimmed() {
    let (dir, value) = (TempDir::new().unwrap(), noise(1, 600_000));
    let files = || files_in(&dir.path().join("streams"));
    let before = open(&dir, Events::on_startup(), 0).await;
    drop(before.join("workers").await);
    before.kv.set("draft", value.clone()).await.unwrap();
    before.kv.rename("draft", "large").await.unwrap();
    let file = files();
    before.clock.advance(SECOND);
    before.kv.sweep().await.unwrap();
    before.kv.close().await.unwrap();

    let after = open(&dir, Events::on_startup(), 10).await;
    let event = next(&mut after.join("workers").await).await.unwrap();
    assert!(event.key() == "large" && event.value() == Some(&value));
    assert_eq!(files(), file);
    event.ack().await.unwrap();
    after.clock.advance(61 * SECOND);
    eventually("the file was removed", async || files().is_empty()).await;
}

#[tokio::test]
async fn without_shadow_copies_a_large_value_goes_with_its_entry() {
    let dir = TempDir::new().unwrap();
    let rig = open(&dir, Events::on_startup().shadow_copies(false), 0).await;
    let mut member = rig.join("workers").await;
    rig.kv.set("large", noise(1, 600_000)).await.unwrap();
    rig.clock.advance(SECOND);
    rig.kv.sweep().await.unwrap();
    expect(&mut member, &["large"]).await;
    assert!(files_in(&dir.path().join("streams")).is_empty());
}

#[tokio::test]
async fn an_abandoned_group_keeps_no_more_than_the_capacity() {
    let dir = TempDir::new().unwrap();
    let files = || files_in(&dir.path().join("streams")).len();
    let first = open(&dir, Events::on_startup().capacity(2), 0).await;
    drop(first.join("abandoned").await);
    first.kv.close().await.unwrap();

    let rig = open(&dir, Events::off(), 0).await;
    for n in 0..5 {
        rig.kv.set(n.to_string(), noise(n, 600_000)).await.unwrap();
    }
    rig.clock.advance(SECOND);
    rig.kv.sweep().await.unwrap();
    eventually("the capacity held", async || files() == 2).await;
    rig.clock.advance(8 * 86_400 * SECOND);
    eventually("the retention held", async || files() == 0).await;
}
