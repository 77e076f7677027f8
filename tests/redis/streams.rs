use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tower_ttl::{Error, Kv};

use crate::{
    rig::{
        HOUR, IDLE, MINUTE, assert_about, body, eventually, pttl, start, stored_keys, tagged_keys,
    },
    support::Server,
};

async fn expect_only(server: &Server, keys: &[&str]) {
    let is_clean = async || {
        let stored = stored_keys(server);
        println!("the server has {stored:?}");
        stored == keys
    };
    eventually("no other key is left", is_clean).await;
}

/// Downloads `key`, all of whose bytes are 1, with `interrupt` after the first chunk. Gives the size.
async fn download(kv: &Kv, interrupt: impl Future) -> Result<usize, Error> {
    let mut chunks = kv.stream("key").await.unwrap().unwrap();
    let mut size = chunks.try_next().await.unwrap().unwrap().len();
    interrupt.await;
    while let Some(chunk) = chunks.try_next().await? {
        assert!(chunk.iter().all(|&byte| byte == 1), "the body is mixed");
        size += chunk.len();
    }
    Ok(size)
}

#[tokio::test]
async fn a_stream_is_stored_in_small_chunks_under_its_values_expiry() {
    let (server, kv) = start().await;
    kv.set_stream("key", body(1, 3)).await.unwrap();
    assert_eq!(stored_keys(&server), ["ttl:key"]);
    assert_about(pttl(&server, "ttl:key"), HOUR);
    let fields: Vec<Bytes> = server.query(("HVALS", "ttl:key"));
    assert!(fields.iter().all(|field| field.len() <= 256 << 10));
    assert_eq!(download(&kv, async {}).await.unwrap(), 3 << 20);
}

#[tokio::test]
async fn chunks_go_with_an_overwrite_a_delete_or_an_expiry() {
    let (server, kv) = start().await;
    for key in ["shorter", "plain", "deleted", "taken"] {
        kv.set_stream(key, body(1, 2)).await.unwrap();
    }
    kv.set_stream("expired", body(1, 2)).ttl(Duration::from_millis(20)).await.unwrap();
    kv.set_stream("stillborn", body(1, 2)).ttl(Duration::ZERO).await.unwrap();
    kv.set_stream("shorter", body(2, 0)).await.unwrap();
    kv.set("plain", "value").await.unwrap();
    assert!(kv.delete("deleted").await.unwrap());
    assert_eq!(kv.take("taken").await.unwrap().unwrap().len(), 2 << 20);

    expect_only(&server, &["ttl:plain", "ttl:shorter"]).await;
    for key in ["ttl:plain", "ttl:shorter"] {
        assert!(server.query::<usize>(("MEMORY", "USAGE", key)) < 1000);
    }
}

#[tokio::test]
async fn an_upload_is_unseen_and_expiring_until_it_is_dropped() {
    let (server, kv) = start().await;
    kv.set("key", "old").await.unwrap();
    let midway = async {
        eventually("chunks have arrived", async || stored_keys(&server).len() == 2).await;
        // This is what removes the chunks if the app crashes.
        assert_about(pttl(&server, &stored_keys(&server)[0]), HOUR);
        assert_eq!(kv.require("key").await.unwrap(), "old");
    };
    tokio::select! {
        ended = kv.set_stream("key", body(1, 2).chain(stream::pending())) => panic!("{ended:?}"),
        () = midway => {}
    }
    expect_only(&server, &["ttl:key"]).await;
    assert_eq!(kv.require("key").await.unwrap(), "old");
}

#[tokio::test]
async fn a_failed_upload_leaves_no_chunks() {
    let (server, kv) = start().await;
    let failing =
        body(1, 3).map_err(io::Error::other).chain(stream::iter([Err(io::Error::other("cut"))]));
    assert!(matches!(kv.set_stream("key", failing).await, Err(Error::Body(_))));
    expect_only(&server, &[]).await;
}

#[tokio::test]
async fn an_upload_that_lost_chunks_is_not_committed() {
    let (server, kv) = start().await;
    let server = Arc::new(server);
    let flushed = Arc::clone(&server);
    let rest = stream::once(async move {
        flushed.run("FLUSHALL");
        body(1, 1)
    });
    assert!(kv.set_stream("key", body(1, 3).chain(rest.flatten())).await.is_err());
    expect_only(&server, &[]).await;
}

#[tokio::test]
async fn a_long_download_outlives_its_value_and_its_chunks_then_go() {
    let (server, kv) = start().await;
    let overwrite = async { kv.set_stream("key", body(2, 2)).await.unwrap() };
    let replace = async { server.run(("SET", "ttl:key", "by another program")) };
    let expire = async {
        server.run(("PEXPIRE", "ttl:key", 1));
        eventually("the value has gone", async || !kv.has("key").await.unwrap()).await;
    };
    let interruptions = [
        (overwrite.boxed_local(), &["ttl:key"][..]),
        (replace.boxed_local(), &["ttl:key"]),
        (expire.boxed_local(), &[]),
    ];
    for (interrupt, left) in interruptions {
        kv.set_stream("key", body(1, 2)).await.unwrap();
        assert_eq!(download(&kv, interrupt).await.unwrap(), 2 << 20);
        expect_only(&server, left).await;
    }
}

#[tokio::test]
async fn a_stream_that_is_being_downloaded_takes_every_operation() {
    let (server, kv) = start().await;
    kv.set_stream("key", body(1, 2)).ttl(IDLE).tag("t").content_type("a/b").await.unwrap();
    let meanwhile = async {
        kv.copy("key", "copy").await.unwrap();
        kv.copy("key", "taken").await.unwrap();
        kv.rename("key", "moved").await.unwrap();
        assert!(kv.expire("moved", 2 * HOUR).if_equals(vec![1; 2 << 20]).await.unwrap());
        // This is what removes the chunks if the app crashes.
        assert_about(pttl(&server, &stored_keys(&server)[0]), 2 * HOUR);
        let download = kv.stream("taken").await.unwrap();
        assert_eq!(kv.take("taken").await.unwrap().unwrap().len(), 2 << 20);
        drop(download);
    };
    assert_eq!(download(&kv, meanwhile).await.unwrap(), 2 << 20);

    expect_only(&server, &["ttl#ttl:tag:t", "ttl:copy", "ttl:moved"]).await;
    for (key, due) in [("copy", MINUTE), ("moved", 2 * HOUR)] {
        assert_about(pttl(&server, &format!("ttl:{key}")), due);
        let body = kv.stream(key).await.unwrap().unwrap();
        assert_eq!(body.content_type(), Some("a/b"));
        assert!(body.into_bytes().await.unwrap() == vec![1; 2 << 20]);
    }
    assert_eq!(tagged_keys(&kv, "t").await, ["copy", "moved"]);
}

#[tokio::test]
async fn the_chunks_stay_until_the_last_download_has_ended_or_stalled() {
    let (server, kv) = start().await;
    kv.set_stream("key", body(1, 2)).await.unwrap();
    let holds = || server.query::<Vec<String>>(("ZRANGE", "ttl#ttl:holds", 0, -1));
    let open = async || kv.stream("key").await.unwrap().unwrap();
    let (dropped, finished, stalled) = (open().await, open().await, open().await);
    kv.delete("key").await.unwrap();
    drop(dropped);
    eventually("a hold has ended", async || holds().len() == 2).await;
    assert_eq!(finished.into_bytes().await.unwrap().len(), 2 << 20);
    eventually("another hold has ended", async || holds().len() == 1).await;

    server.run(("ZADD", "ttl#ttl:holds", 0, &holds()[0]));
    kv.sweep().await.unwrap();
    assert_eq!(stored_keys(&server), [""; 0]);
    let error = stalled.into_bytes().await.unwrap_err();
    assert!(error.to_string().contains("stalled"), "{error}");
}

#[tokio::test]
async fn a_range_reads_only_its_chunks() {
    let (server, kv) = start().await;
    kv.set_stream("key", body(1, 8)).await.unwrap();
    server.run(("CONFIG", "RESETSTAT"));
    let tail = kv.stream("key").last(16).await.unwrap().unwrap();
    assert_eq!(tail.into_bytes().await.unwrap(), [1; 16][..]);
    let stats: String = server.query(("INFO", "stats"));
    let sent = stats.lines().find_map(|line| line.strip_prefix("total_net_output_bytes:"));
    assert!(sent.unwrap().parse::<u64>().unwrap() < 300_000);
}

#[tokio::test]
async fn a_short_download_outlives_an_overwrite() {
    let (_server, kv) = start().await;
    kv.set_stream("key", body(1, 1)).await.unwrap();
    let overwrite = async { kv.set_stream("key", body(2, 1)).await.unwrap() };
    assert_eq!(download(&kv, overwrite).await.unwrap(), 1 << 20);
}
