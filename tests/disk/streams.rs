//! The files of streams.

use std::{fs, io, ops::Range, path::Path, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tower_ttl::{Error, Kv};

use crate::{
    eventually::eventually,
    rig::{Rig, SECOND, TTL, assert_damaged, body, files_in, left, noise},
    version_1::version_1,
};

async fn with_a_stream() -> (Rig, Kv) {
    let rig = Rig::new();
    let kv = rig.open().await;
    kv.set_stream("key", body("old")).await.unwrap();
    (rig, kv)
}

async fn assert_only_the_old_stream_remains(rig: &Rig, kv: &Kv) {
    eventually("the debris was removed", async || rig.stream_files().len() == 1).await;
    assert_eq!(kv.require("key").await.unwrap(), "old");
    assert_eq!(left(kv, "key").await, Some(TTL));
}

#[tokio::test]
async fn a_file_name_never_comes_from_a_key() {
    let rig = Rig::new();
    let kv = rig.open().await;
    let keys = ["../outside", "../FORMAT", "a/b", "", "nul\0", &"long".repeat(4096)];
    for key in keys {
        kv.set_stream(key, body(key.to_owned())).await.unwrap();
        assert_eq!(kv.require(key).await.unwrap(), key);
    }
    assert_eq!(
        files_in(rig.dir.path()),
        ["FORMAT", "data", "reserve", "streams"].map(|n| rig.path(n))
    );
    assert_eq!(rig.stream_files().len(), keys.len());
    for file in rig.stream_files() {
        let name = file.file_name().unwrap().to_str().unwrap();
        assert!(name.len() == 32 && name.bytes().all(|digit| digit.is_ascii_hexdigit()));
    }
}

#[tokio::test]
async fn moving_copying_and_expiring_a_stream_do_not_rewrite_it() {
    let (rig, kv) = with_a_stream().await;
    let files = rig.stream_files();
    let long_ago = std::time::UNIX_EPOCH + 1000 * SECOND;
    fs::File::options().write(true).open(&files[0]).unwrap().set_modified(long_ago).unwrap();

    kv.rename("key", "moved").await.unwrap();
    kv.copy("moved", "copy").await.unwrap();
    assert!(kv.expire("copy", SECOND).await.unwrap());
    assert_eq!(rig.stream_files(), files);
    assert_eq!(fs::metadata(&files[0]).unwrap().modified().unwrap(), long_ago);
    assert_eq!(kv.require("moved").await.unwrap(), "old");
}

#[tokio::test]
async fn a_file_goes_with_the_last_entry_that_uses_it() {
    let (rig, kv) = with_a_stream().await;
    kv.copy("key", "copy").await.unwrap();
    assert!(kv.delete("key").await.unwrap());
    assert_eq!(kv.require("copy").await.unwrap(), "old");
    kv.set("copy", "plain").await.unwrap();
    assert!(rig.stream_files().is_empty());
}

#[tokio::test]
async fn a_large_stream_is_read_in_bounded_chunks_even_once_it_is_deleted() {
    let (rig, kv) = with_a_stream().await;
    let bytes = noise(1, (5 << 20) + 1);
    kv.set_stream("key", body(bytes.clone())).await.unwrap();
    let download = kv.stream("key").await.unwrap().unwrap();
    assert!(kv.delete("key").await.unwrap());
    assert!(rig.stream_files().is_empty());

    let chunks: Vec<_> = download.try_collect().await.unwrap();
    assert!(chunks.iter().all(|chunk| chunk.len() <= 1 << 20));
    assert!(chunks.concat() == bytes);
}

#[tokio::test]
async fn an_upload_reaches_its_file_as_it_goes_and_leaves_nothing_when_dropped() {
    let (rig, kv) = with_a_stream().await;
    let upload = kv.set_stream("key", body(noise(1, 8 << 20)).chain(stream::pending()));
    let half_written =
        async || rig.stream_files().iter().any(|file| fs::metadata(file).unwrap().len() >= 4 << 20);
    tokio::select! {
        ended = upload.into_future() => panic!("a stalled upload gave {ended:?}"),
        () = eventually("half was written", half_written) => {}
    }
    assert_only_the_old_stream_remains(&rig, &kv).await;
}

#[tokio::test]
async fn a_failed_upload_leaves_nothing() {
    let (rig, kv) = with_a_stream().await;
    let failing = stream::iter([Ok(noise(1, 3 << 20)), Err(io::Error::other("hung up"))]);
    assert!(matches!(kv.set_stream("key", failing).await, Err(Error::Body(_))));
    assert_only_the_old_stream_remains(&rig, &kv).await;
}

#[tokio::test]
async fn an_upload_that_is_expired_on_arrival_leaves_nothing() {
    let (rig, kv) = with_a_stream().await;
    kv.set_stream("other", body("new")).ttl(Duration::ZERO).await.unwrap();
    assert_only_the_old_stream_remains(&rig, &kv).await;
}

#[tokio::test]
async fn the_debris_of_a_crash_is_removed_and_other_files_are_not() {
    let (rig, kv) = with_a_stream().await;
    kv.close().await.unwrap();
    fs::write(rig.path("streams/notes.txt"), "not ours").unwrap();
    let kept = rig.stream_files();
    for id in 0..600 {
        fs::write(rig.path(&format!("streams/{id:032x}")), "half an upload").unwrap();
    }
    let kv = rig.open().await;
    eventually("the debris was removed", async || rig.stream_files() == kept).await;
    assert_eq!(kv.require("key").await.unwrap(), "old");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_read_has_closed_its_file_by_the_time_it_returns() {
    let (rig, kv) = with_a_stream().await;
    let file = rig.stream_files().remove(0).canonicalize().unwrap();
    let is_open = || {
        let mut open = fs::read_dir("/proc/self/fd").unwrap().flatten();
        open.any(|fd| fs::read_link(fd.path()).is_ok_and(|path| path == file))
    };
    kv.close().await.unwrap();
    let kv = rig.open().await;
    for _ in 0..50 {
        // The writer is busy with this meanwhile.
        let mut write = kv.set("other", noise(0, 400_000));
        let written = (&mut write).now_or_never();
        assert!(kv.has("key").await.unwrap());
        assert!(!is_open());
        if written.is_none() {
            write.await.unwrap();
        }
    }
}

async fn read(kv: &Kv, key: &str, range: Range<u64>) -> Result<Bytes, Error> {
    kv.stream(key).range(range).await?.unwrap().into_bytes().await
}

fn flip(file: &Path, at: usize) {
    let mut bytes = fs::read(file).unwrap();
    bytes[at] ^= 1;
    fs::write(file, bytes).unwrap();
}

#[tokio::test]
async fn a_range_reads_and_checks_only_its_blocks() {
    let (rig, whole) = (Rig::new(), noise(1, 200_000));
    let kv = rig.open().await;
    kv.set_stream("key", body(whole.clone())).await.unwrap();
    flip(&rig.stream_files()[0], 100_000);
    assert_damaged(read(&kv, "key", 99_990..100_010).await);
    assert!(read(&kv, "key", 10..65_536).await.unwrap() == whole[10..65_536]);
    assert!(read(&kv, "key", 131_072..199_999).await.unwrap() == whole[131_072..199_999]);
}

#[tokio::test]
async fn a_range_of_a_file_from_version_1_is_checked_with_the_whole() {
    let rig = version_1();
    let kv = rig.open().await;
    assert_eq!(read(&kv, "copy", 2..5).await.unwrap(), "str");
    rig.stream_files().iter().for_each(|file| flip(file, 3));
    let mut part = kv.stream("copy").range(2..5).await.unwrap().unwrap();
    assert_damaged(part.try_next().await);
}
