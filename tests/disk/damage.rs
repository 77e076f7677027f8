//! Damage gives an error that names it, never wrong bytes, and is not made worse.

use std::{
    fs,
    path::{Path, PathBuf},
};

use futures_util::TryStreamExt;
use tower::Layer;
use tower_ttl::{Events, Expiry, Kv, store::Disk};

use crate::rig::{Rig, SECOND, assert_damaged, body, files_in, indexed, noise};

const VALUE: &str = "the bytes of the value";
/// A row of this length ends its block.
const BLOCK: usize = 4096;
const STREAM_LEN: usize = 600_000;

/// Its first stream file is that of `stream`, and its second that of `neighbour`. The entry
/// `value` has a block of its own.
async fn closed_store() -> Rig {
    let rig = Rig::new();
    let kv = rig.open().await;
    kv.set_stream("stream", body(noise(1, STREAM_LEN))).await.unwrap();
    kv.set_stream("neighbour", body("unharmed")).await.unwrap();
    kv.set("u", noise(1, BLOCK)).await.unwrap();
    kv.set("value", [VALUE.as_bytes(), &noise(2, BLOCK)].concat()).await.unwrap();
    kv.set("session:a", "secret").await.unwrap();
    kv.close().await.unwrap();
    rig
}

fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// Flips bits of the byte `offset` into each copy of `found` in the table.
fn flip(rig: &Rig, found: &[u8], offset: usize, bits: u8) {
    edit(&table(rig), |bytes| {
        let places: Vec<_> =
            (0..bytes.len()).filter(|&at| bytes[at..].starts_with(found)).collect();
        assert!(!places.is_empty());
        places.into_iter().for_each(|at| bytes[at + offset] ^= bits);
    });
}

fn table(rig: &Rig) -> PathBuf {
    files_in(&rig.path("data/tables")).remove(0)
}

fn first_stream_id(rig: &Rig) -> u128 {
    u128::from_str_radix(rig.stream_files()[0].file_name().unwrap().to_str().unwrap(), 16).unwrap()
}

async fn assert_refused_untouched(rig: &Rig) {
    let before = rig.contents();
    assert_damaged(Disk::open(&rig.dir).await);
    assert!(rig.contents() == before, "the folder was changed");
}

/// The table, the manifest that lists it, and the file that names the manifest.
fn database_files(rig: &Rig) -> [PathBuf; 3] {
    [table(rig), files_in(&rig.path("data")).pop().unwrap(), rig.path("data/current")]
}

#[tokio::test]
async fn a_truncated_or_emptied_database_is_refused_and_opens_once_restored() {
    let rig = closed_store().await;
    for file in database_files(&rig) {
        let whole = fs::read(&file).unwrap();
        for len in [0, 5, whole.len() / 2, whole.len() - 2] {
            fs::write(&file, &whole[..len]).unwrap();
            assert_refused_untouched(&rig).await;
        }
        fs::write(file, whole).unwrap();
    }
    assert_eq!(rig.open().await.require("neighbour").await.unwrap(), "unharmed");
}

#[tokio::test]
async fn a_database_of_garbage_is_refused() {
    let rig = closed_store().await;
    for file in database_files(&rig) {
        let whole = fs::read(&file).unwrap();
        for intact in [0, 9, whole.len() / 2] {
            fs::write(&file, [&whole[..intact], &noise(1, whole.len() - intact)].concat()).unwrap();
            assert_refused_untouched(&rig).await;
        }
        fs::write(file, whole).unwrap();
    }
}

#[tokio::test]
async fn a_lost_database_is_not_replaced_by_an_empty_one() {
    let rig = closed_store().await;
    for lost in
        database_files(&rig).into_iter().chain(["data/journal", "data"].map(|name| rig.path(name)))
    {
        fs::rename(&lost, rig.path("aside")).unwrap();
        assert_refused_untouched(&rig).await;
        fs::rename(rig.path("aside"), lost).unwrap();
    }
}

/// What a crash leaves of three commits, and where the second and the third have their value.
async fn crashed_store() -> (Rig, [usize; 2]) {
    let live = Rig::new();
    let kv = live.open().await;
    for key in ["first", "second", "third"] {
        kv.set(key, key.to_uppercase()).await.unwrap();
    }
    let rig = Rig::with_contents(&live.contents());
    let journal = fs::read(rig.path("data/journal")).unwrap();
    let find = |value: &str| journal.windows(value.len()).position(|at| at == value.as_bytes());
    (rig, ["SECOND", "THIRD"].map(|value| find(value).unwrap()))
}

#[tokio::test]
async fn damage_in_the_middle_of_the_journal_is_not_taken_for_its_end() {
    let (rig, [second, _]) = crashed_store().await;
    edit(&rig.path("data/journal"), |bytes| bytes[..second].fill(0));
    assert_refused_untouched(&rig).await;
}

#[tokio::test]
async fn a_torn_last_commit_is_dropped_and_written_over() {
    let (rig, [_, third]) = crashed_store().await;
    edit(&rig.path("data/journal"), |bytes| bytes[third..].fill(0));
    let kv = rig.open().await;
    kv.set("4", "").await.unwrap();
    let after_another_crash = Rig::with_contents(&rig.contents());
    let kv = after_another_crash.open().await;
    let keys: Vec<_> = kv.keys("").await.unwrap().try_collect().await.unwrap();
    assert_eq!(keys, ["4", "first", "second"]);
}

#[tokio::test]
async fn a_damaged_entry_is_an_error_for_all_that_would_take_it_for_missing() {
    let rig = closed_store().await;
    flip(&rig, VALUE.as_bytes(), 4, 1);
    let disk = rig.disk().await;
    for kv in [rig.over(&disk), Kv::new(disk.clone())] {
        assert_damaged(kv.get("value").await);
        assert_damaged(kv.has("value").await);
        assert_damaged(kv.set("value", "second").if_absent().await);
    }
    assert_damaged(rig.over(&disk).keys("").await.unwrap().try_collect::<Vec<_>>().await);
}

#[tokio::test]
async fn a_damaged_block_of_the_due_index_does_not_hold_up_later_deadlines() {
    let rig = Rig::new();
    let kv = rig.open().await;
    for n in 0..40 {
        kv.set(format!("{n:02}{}", "k".repeat(500)), "").ttl((n + 1) * SECOND).await.unwrap();
    }
    kv.set("late", "").ttl(3600 * SECOND).await.unwrap();
    kv.close().await.unwrap();
    edit(&table(&rig), |bytes| bytes[BLOCK * 3 / 2] ^= 1);
    let kv = rig.open().await;
    rig.clock.advance(3600 * SECOND);
    assert!(kv.sweep().await.unwrap() > 1);
    kv.close().await.unwrap();
    assert!(!Kv::new(rig.disk().await).has("late").await.unwrap());
}

#[tokio::test]
async fn a_flipped_bit_in_a_value_fails_only_that_value_until_it_is_set_again() {
    let rig = closed_store().await;
    flip(&rig, VALUE.as_bytes(), 4, 1);
    let kv = rig.open().await;
    assert_damaged(kv.get("value").await);
    assert_damaged(kv.get("value").await);
    assert_eq!(kv.require("session:a").await.unwrap(), "secret");
    kv.set("value", "new").await.unwrap();
    assert_eq!(kv.require("value").await.unwrap(), "new");
}

#[tokio::test]
async fn a_damaged_entry_can_be_deleted_or_replaced_by_a_write_that_reads_first() {
    for deletes in [true, false] {
        let rig = closed_store().await;
        flip(&rig, VALUE.as_bytes(), 4, 1);
        let kv = rig.open().await;
        assert_damaged(kv.take("value").await);
        if deletes {
            assert!(kv.delete("value").await.unwrap());
        } else {
            kv.set("value", "new").ttl(Expiry::Keep).await.unwrap();
        }
        assert_eq!(kv.get("value").await.unwrap(), (!deletes).then(|| "new".into()));
    }
}

#[tokio::test]
async fn a_flipped_bit_in_a_key_does_not_give_its_value_to_another_key() {
    let rig = closed_store().await;
    flip(&rig, b"ession:a", 7, b'a' ^ b'c');
    let kv = rig.open().await;
    assert!(!matches!(kv.get("session:c").await, Ok(Some(_))));
    assert_damaged(kv.get("session:a").await);
}

#[tokio::test]
async fn replacing_a_damaged_entry_leaves_no_row_in_the_due_index() {
    let rig = closed_store().await;
    flip(&rig, VALUE.as_bytes(), 4, 1);
    let disk = rig.disk().await;
    rig.over(&disk).set("value", "new").ttl(Expiry::Never).await.unwrap();
    assert_eq!(indexed(&disk).await, 4);
}

#[tokio::test]
async fn replacing_an_entry_with_a_damaged_stream_id_spares_the_stream_that_it_names() {
    let rig = closed_store().await;
    let files = rig.stream_files();
    flip(
        &rig,
        &[&first_stream_id(&rig).to_be_bytes()[..], &(STREAM_LEN as u64).to_be_bytes()].concat(),
        15,
        1,
    );
    let kv = rig.open().await;
    assert_damaged(kv.get("stream").await);
    kv.set("stream", "new").await.unwrap();
    assert_eq!(rig.stream_files(), files);
}

#[tokio::test]
async fn a_damaged_count_of_uses_does_not_turn_a_stream_into_debris() {
    let rig = closed_store().await;
    let files = rig.stream_files();
    flip(&rig, &[&b"f"[..], &first_stream_id(&rig).to_be_bytes()].concat(), 16, 0x80);
    if let Ok(disk) = Disk::open(&rig.dir).await {
        Kv::new(disk).close().await.unwrap();
    }
    assert_eq!(rig.stream_files(), files);
}

#[tokio::test]
async fn a_download_fails_at_the_damaged_chunk_and_gives_none_of_it() {
    let rig = closed_store().await;
    edit(&rig.stream_files()[0], |bytes| bytes[0] ^= 1);
    let mut download = rig.open().await.stream("stream").await.unwrap().unwrap();
    assert_damaged(download.try_next().await.map(drop));
}

#[tokio::test]
async fn a_damaged_stream_never_ends_cleanly() {
    let damages: [fn(&Path); 5] = [
        |file| edit(file, |bytes| bytes[0] ^= 1),
        |file| edit(file, |bytes| bytes[STREAM_LEN - 1] ^= 1),
        |file| edit(file, |bytes| bytes.truncate(STREAM_LEN - 1)),
        |file| edit(file, Vec::clear),
        |file| fs::remove_file(file).unwrap(),
    ];
    for damage in damages {
        let rig = closed_store().await;
        damage(&rig.stream_files()[0]);
        let files = rig.stream_files();
        let kv = rig.open().await;
        let download = kv.stream("stream").await.unwrap().unwrap();
        assert_damaged(download.map_ok(|chunk| chunk.len()).try_collect::<Vec<_>>().await);
        assert_damaged(kv.take("stream").await.map(drop));
        assert_eq!(rig.stream_files(), files);
        assert!(kv.delete("stream").await.unwrap());
    }
}

#[tokio::test]
async fn a_copy_replaces_a_damaged_entry_while_events_are_on() {
    let rig = closed_store().await;
    flip(&rig, VALUE.as_bytes(), 4, 1);
    let kv = Kv::new(rig.layer().events(Events::on_startup()).layer(rig.disk().await));
    kv.copy("session:a", "value").await.unwrap();
    assert_eq!(kv.require("value").await.unwrap(), "secret");
}
