//! Damage to the structure of the database, which redb does not check as it reads.
//! `DISK_FLIPS=5000` sets how many bits are tried.

use std::{env, fs};

use futures_util::{StreamExt, TryStreamExt, future::try_join_all};
use redb::{Database, TableDefinition};
use tower_ttl::{Error, Key, Kv, store::Disk};

use crate::rig::{Rig, assert_damaged, body, indexed, stored};

/// Enough for a tree with a branch.
const KEYS: usize = 40;

fn key(n: usize) -> String {
    format!("session:{n:03}")
}

fn value(n: usize) -> String {
    key(n).to_uppercase().repeat(20)
}

async fn closed_store() -> Rig {
    let rig = Rig::new();
    let kv = rig.open().await;
    try_join_all((0..KEYS).map(|n| kv.set(key(n), value(n)).into_future())).await.unwrap();
    kv.set_stream("stream", body("unharmed")).await.unwrap();
    kv.close().await.unwrap();
    rig
}

async fn store_that_lost(lost: &str) -> Rig {
    let rig = closed_store().await;
    let database = Database::open(rig.path("data.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    let entries = TableDefinition::<&[u8], &[u8]>::new("entries");
    assert!(transaction.open_table(entries).unwrap().remove(lost.as_bytes()).unwrap().is_some());
    transaction.commit().unwrap();
    rig
}

#[tokio::test]
async fn a_lost_entry_is_an_error_for_all_that_would_take_it_for_missing() {
    let lost = &key(7);
    let rig = store_that_lost(lost).await;
    let disk = rig.disk().await;
    for kv in [rig.over(&disk), Kv::new(disk.clone())] {
        assert_damaged(kv.get(lost).await);
        assert_damaged(kv.has(lost).await);
        assert_damaged(kv.set(lost, "second").if_absent().await);
    }
    assert_damaged(rig.over(&disk).keys("").await.unwrap().try_collect::<Vec<_>>().await);
}

#[tokio::test]
async fn a_lost_entry_can_be_replaced_deleted_or_cleared() {
    let lost = &key(7);
    for left in [KEYS + 1, KEYS, 0] {
        let rig = store_that_lost(lost).await;
        let disk = rig.disk().await;
        let kv = rig.over(&disk);
        match left {
            0 => kv.clear().await.unwrap(),
            KEYS => assert!(kv.delete(lost).await.unwrap()),
            _ => kv.set(lost, "new").await.unwrap(),
        }
        assert_eq!(kv.has(lost).await.unwrap(), left > KEYS);
        assert_eq!((stored(&disk).await, indexed(&disk).await), (left, left));
    }
}

/// Says what was wrong, where only the right answer or an error will do.
async fn wrong_answer(kv: &Kv) -> Option<String> {
    for n in 0..KEYS {
        match kv.get(key(n)).await {
            Ok(found) if found.as_ref().is_some_and(|found| *found == value(n)) => {}
            Err(Error::Damaged { .. }) => {}
            other => return Some(format!("{} gave {other:?}", key(n))),
        }
    }
    let listed: Vec<Result<Key, Error>> = kv.keys("session:").await.unwrap().collect().await;
    let is_listed = |n| listed.iter().flatten().any(|listed| *listed == key(n));
    let is_whole = listed.iter().any(Result::is_err) || (0..KEYS).all(is_listed);
    (!is_whole).then(|| "a key was left out of the listing".into())
}

/// Aims at the start of each page in use, where redb keeps lengths, pointers and keys.
#[tokio::test]
async fn a_flipped_bit_gives_no_miss_and_no_wrong_bytes_and_loses_no_stream_file() {
    let flips = env::var("DISK_FLIPS").map_or(150, |count| count.parse().expect("DISK_FLIPS"));
    let rig = closed_store().await;
    let (whole, files) = (fs::read(rig.path("data.redb")).unwrap(), rig.stream_files());
    let pages: Vec<_> = (0..whole.len()).step_by(4096).filter(|&page| whole[page] != 0).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    for &page in pages.iter().cycle().take(flips) {
        let reach = [16, 256][rng.usize(..2)];
        let (mut bytes, at) = (whole.clone(), page + rng.usize(..reach));
        bytes[at] ^= 1 << rng.u8(..8);
        fs::write(rig.path("data.redb"), bytes).unwrap();
        match Disk::open(&rig.dir).await {
            Ok(disk) => {
                let kv = rig.over(&disk);
                assert_eq!(wrong_answer(&kv).await, None, "byte {at}");
                let _ = kv.close().await;
            }
            Err(Error::UnknownFormat { .. }) if page == 0 => {}
            failed => assert_damaged(failed),
        }
        assert_eq!(rig.stream_files(), files, "byte {at}");
    }
}
