//! Damage gives an error that names it, never wrong bytes, and is not made worse.

use std::{fs, path::Path};

use futures_util::TryStreamExt;
use tower::Layer;
use tower_ttl::{Events, Expiry, Kv, store::Disk};

use crate::rig::{Rig, assert_damaged, body, indexed, noise};

const VALUE: &str = "the bytes of the value";
const STREAM_LEN: usize = 600_000;

/// Its first stream file is that of `stream`, and its second that of `neighbour`.
async fn closed_store() -> Rig {
    let rig = Rig::new();
    let kv = rig.open().await;
    kv.set_stream("stream", body(noise(1, STREAM_LEN))).await.unwrap();
    kv.set_stream("neighbour", body("unharmed")).await.unwrap();
    kv.set("value", VALUE).await.unwrap();
    kv.set("session:a", "secret").await.unwrap();
    kv.close().await.unwrap();
    rig
}

fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// Flips bits of the byte `offset` into each copy of `found` in the database.
fn flip(rig: &Rig, found: &[u8], offset: usize, bits: u8) {
    edit(&rig.path("data.redb"), |bytes| {
        let places: Vec<_> =
            (0..bytes.len()).filter(|&at| bytes[at..].starts_with(found)).collect();
        assert!(!places.is_empty());
        places.into_iter().for_each(|at| bytes[at + offset] ^= bits);
    });
}

fn first_stream_id(rig: &Rig) -> u128 {
    u128::from_str_radix(rig.stream_files()[0].file_name().unwrap().to_str().unwrap(), 16).unwrap()
}

async fn assert_refused_untouched(rig: &Rig) {
    let before = rig.contents();
    assert_damaged(Disk::open(&rig.dir).await);
    assert!(rig.contents() == before, "the folder was changed");
}

#[tokio::test]
async fn a_truncated_or_emptied_database_is_refused_and_opens_once_restored() {
    let rig = closed_store().await;
    let whole = fs::read(rig.path("data.redb")).unwrap();
    for len in [0, 5, 100, 4096, 8192, whole.len() / 2, whole.len() - 4096, whole.len() - 1] {
        fs::write(rig.path("data.redb"), &whole[..len]).unwrap();
        assert_refused_untouched(&rig).await;
    }
    fs::write(rig.path("data.redb"), whole).unwrap();
    assert_eq!(rig.open().await.require("neighbour").await.unwrap(), "unharmed");
}

#[tokio::test]
async fn a_database_of_garbage_is_refused() {
    let rig = closed_store().await;
    let whole = fs::read(rig.path("data.redb")).unwrap();
    for intact in [0, 9, 64, 4096] {
        let garbage = [&whole[..intact], &noise(1, whole.len() - intact)].concat();
        fs::write(rig.path("data.redb"), garbage).unwrap();
        assert_refused_untouched(&rig).await;
    }
}

#[tokio::test]
async fn a_lost_database_is_not_replaced_by_an_empty_one() {
    let rig = closed_store().await;
    fs::remove_file(rig.path("data.redb")).unwrap();
    assert_refused_untouched(&rig).await;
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
    flip(&rig, b"session:a", 8, b'a' ^ b'c');
    assert_damaged(rig.open().await.get("session:c").await);
}

#[tokio::test]
async fn replacing_an_entry_with_a_damaged_deadline_leaves_no_row_in_the_due_index() {
    let rig = closed_store().await;
    let kv = rig.open().await;
    let deadline = kv.ttl("value").await.unwrap().unwrap().expires_at().unwrap();
    kv.close().await.unwrap();
    let millis = deadline.duration_since(std::time::UNIX_EPOCH).unwrap().as_millis() as u64;
    flip(&rig, &[&millis.to_be_bytes()[..], &[0; 8]].concat(), 7, 1);

    let disk = rig.disk().await;
    let kv = rig.over(&disk);
    assert_damaged(kv.get("value").await);
    kv.set("value", "new").ttl(Expiry::Never).await.unwrap();
    assert_eq!(indexed(&disk).await, 3);
}

#[tokio::test]
async fn replacing_an_entry_with_a_damaged_stream_id_spares_the_stream_that_it_names() {
    let rig = closed_store().await;
    flip(&rig, &first_stream_id(&rig).to_be_bytes(), 15, 1);
    let kv = rig.open().await;
    assert_damaged(kv.get("stream").await);
    kv.set("stream", "new").await.unwrap();
    assert_eq!(kv.require("neighbour").await.unwrap(), "unharmed");
}

#[tokio::test]
async fn a_damaged_table_of_streams_does_not_turn_a_stream_into_debris() {
    for bits in [1, 0x80] {
        let rig = closed_store().await;
        flip(&rig, &first_stream_id(&rig).to_le_bytes(), 0, bits);
        rig.open().await.close().await.unwrap();
        assert!(rig.open().await.require("stream").await.unwrap() == noise(1, STREAM_LEN));
    }
}

#[tokio::test]
async fn a_table_of_streams_that_seems_empty_does_not_turn_its_streams_into_debris() {
    let rig = closed_store().await;
    let files = rig.stream_files();
    // The number of rows comes just before the first.
    flip(&rig, &[&[2, 0], &first_stream_id(&rig).to_le_bytes()[..]].concat(), 0, 2);
    let _ = rig.open().await.close().await;
    assert_eq!(rig.stream_files(), files);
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
