use std::{io, pin::Pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tower_ttl::{Error, Kv};

use crate::{
    rig::{HOUR, assert_about, body, eventually, pttl, start, stored_keys},
    support::Server,
};

async fn expect_only(server: &Server, keys: &[&str]) {
    eventually("no other key is left", async || stored_keys(server) == keys).await;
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
async fn a_long_download_fails_if_its_value_is_replaced_or_expires() {
    let (server, kv) = start().await;
    let overwrite = async { kv.set_stream("key", body(2, 2)).await.unwrap() };
    let replace = async { kv.set("key", "plain").await.unwrap() };
    let expire = async {
        server.run(("PEXPIRE", "ttl:key", 1));
        expect_only(&server, &[]).await;
    };
    let interruptions: [Pin<Box<dyn Future<Output = ()>>>; 3] =
        [Box::pin(overwrite), Box::pin(replace), Box::pin(expire)];
    for interrupt in interruptions {
        kv.set_stream("key", body(1, 2)).await.unwrap();
        let error = download(&kv, interrupt).await.unwrap_err();
        assert!(error.to_string().contains("while it was being read"), "{error}");
    }
}

#[tokio::test]
async fn a_short_download_outlives_an_overwrite() {
    let (_server, kv) = start().await;
    kv.set_stream("key", body(1, 1)).await.unwrap();
    let overwrite = async { kv.set_stream("key", body(2, 1)).await.unwrap() };
    assert_eq!(download(&kv, overwrite).await.unwrap(), 1 << 20);
}
