//! `Disk::backup`.

use std::{cell::Cell, fs};

use futures_util::future::{join, join_all};
use tower_ttl::{
    Error,
    protocol::{LogOp, Timestamp},
    store::Disk,
};

use crate::{
    eventually::eventually,
    requests::{close, commit, lease, log, log_events, log_status, put, putting, tagged},
    rig::{Rig, TTL, assert_damaged, body, files_in, indexed, left, noise, stored},
    version_1::{assert_entries, with_entries},
};

#[tokio::test]
async fn a_backup_has_the_entries_their_files_the_tags_and_the_log() {
    let (rig, copy) = (with_entries(100), Rig::new());
    let disk = rig.disk().await;
    log(&disk, LogOp::Join { group: "g".into() }).await.unwrap();
    log_events(&disk, vec![put("event", noise(1, 600_000), &[])], Timestamp::from_millis(0)).await;
    assert!(commit(&disk, putting([put("permanent", "", &["tag"])])).await.unwrap());
    disk.backup(&copy.dir).await.unwrap();

    let restored = copy.disk().await;
    assert_eq!(tagged(&restored, "tag").await, ["permanent"]);
    assert_eq!(log_status(&restored).await.id, log_status(&disk).await.id);
    assert!(lease(&restored, false).await.event.unwrap().0.value == Some(noise(1, 600_000)));
    close(restored).await;
    assert_entries(&copy, 100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_is_of_one_moment_while_writes_go_on() {
    const WRITERS: usize = 4;
    let rig = Rig::new();
    let disk = rig.disk().await;
    let (kv, done) = (&rig.over(&disk), &Cell::new(false));
    join_all((0..300).map(|n| kv.set(format!("m{n}"), noise(n, 9000)).into_future())).await;
    let keys = |writer| [format!("a{writer}"), format!("z{writer}")];
    for writer in 0..WRITERS {
        kv.set_stream(&keys(writer)[0], body("token")).await.unwrap();
    }
    // Each keeps replacing its stream, and moving it from one end of the keys to the other.
    let write = |writer| async move {
        let [mut from, mut to] = keys(writer);
        while !done.get() {
            kv.set_stream(&from, body("token")).await.unwrap();
            kv.rename(&from, &to).await.unwrap();
            (from, to) = (to, from);
        }
    };
    let back_up = async {
        for _ in 0..4 {
            let copy = Rig::new();
            disk.backup(copy.path("nested/backup")).await.unwrap();
            let restored = Disk::open(copy.path("nested/backup")).await.unwrap();
            let kv = copy.over(&restored);
            assert_eq!((stored(&restored).await, indexed(&restored).await), (304, 304));
            for [first, second] in (0..WRITERS).map(keys) {
                let holder = if kv.has(&first).await.unwrap() { first } else { second };
                assert_eq!(kv.require(&holder).await.unwrap(), "token");
                assert_eq!(left(&kv, &holder).await, Some(TTL));
            }
        }
        done.set(true);
    };
    join(join_all((0..WRITERS).map(write)), back_up).await;
    eventually("the replaced files went", async || rig.stream_files().len() == WRITERS).await;
}

#[tokio::test]
async fn a_backup_refuses_a_folder_that_is_not_empty() {
    let (rig, other) = (Rig::new(), Rig::new());
    fs::write(other.path("notes.txt"), "not ours").unwrap();
    let disk = rig.disk().await;
    for target in [&rig, &other] {
        let before = target.contents();
        assert!(matches!(disk.backup(&target.dir).await, Err(Error::InvalidSetting { .. })));
        assert!(target.contents() == before);
    }
}

#[tokio::test]
async fn a_backup_that_fails_leaves_nothing() {
    let (rig, copy) = (with_entries(1), Rig::new());
    let disk = rig.disk().await;
    fs::remove_file(&rig.stream_files()[1]).unwrap();
    assert_damaged(disk.backup(&copy.dir).await);
    close(disk.clone()).await;
    assert!(matches!(disk.backup(&copy.dir).await, Err(Error::Closed)));
    assert!(files_in(copy.dir.path()).is_empty());
}
