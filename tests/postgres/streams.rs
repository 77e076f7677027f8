//! When chunks go, and when they must not.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::{runtime::Runtime, time::sleep};
use tower_ttl::{
    ByteStream, Error, Kv,
    protocol::{Guard, Op},
};

use crate::{
    eventually::eventually,
    rig::{Schema, ask, layered, millis},
    support::Server,
};

const CHUNK: usize = 512 << 10;

fn body(chunks: usize) -> impl Stream<Item = Result<Bytes, Error>> + Send + 'static {
    stream::iter((0..chunks).map(|index| Ok(vec![index as u8; CHUNK].into())))
}

async fn with_grace(schema: &Schema, grace: Duration) -> Kv {
    layered(schema.builder().stream_grace(grace).connect(&Server::shared().url()).await.unwrap())
}

/// Ends every grace, and waits until the store has acted on that.
async fn end_holds(schema: &Schema) {
    schema.query("UPDATE ttl_holds SET until = 0");
    eventually("the holds are gone", async || schema.count("ttl_holds") == 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn copies_share_their_chunks_which_go_after_the_last() {
    let schema = Schema::new();
    let kv = schema.kv().await;
    kv.set_stream("a", body(3)).await.unwrap();
    kv.copy("a", "b").await.unwrap();
    kv.set("a", "plain").await.unwrap();
    end_holds(&schema).await;
    assert_eq!(schema.count("ttl_chunks"), 3);

    let download = kv.stream("b").await.unwrap().unwrap();
    kv.clear().await.unwrap();
    schema.query("SELECT ttl_reclaim()");
    assert_eq!(download.into_bytes().await.unwrap().len(), 3 * CHUNK);
    end_holds(&schema).await;
    assert_eq!((schema.count("ttl_chunks"), schema.count("ttl_streams")), (0, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_download_outlasts_the_grace_and_a_stalled_one_fails() {
    let schema = Schema::new();
    let kv = with_grace(&schema, Duration::from_secs(2)).await;
    kv.set_stream("a", body(12)).await.unwrap();
    let (mut slow, stalled) =
        (kv.stream("a").await.unwrap().unwrap(), kv.stream("a").await.unwrap().unwrap());
    kv.delete("a").await.unwrap();
    for index in 0..12 {
        assert!(slow.next().await.unwrap().unwrap() == vec![index; CHUNK]);
        sleep(millis(250)).await;
    }
    eventually("the chunks are gone", async || schema.count("ttl_chunks") == 0).await;
    stalled.into_bytes().await.unwrap_err();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_upload_goes_at_once() {
    let schema = Schema::new();
    let kv = schema.kv().await;
    let broken = body(2).chain(stream::iter([Err(Error::Timeout)]));
    kv.set_stream("a", broken).await.unwrap_err();
    eventually("the chunks are gone", async || schema.count("ttl_chunks") == 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_upload_of_an_instance_that_died_goes_and_cannot_be_committed() {
    let schema = Schema::new();
    let store = schema.store().await;
    let upload = Op::Upload { key: "a".into(), body: ByteStream::new(body(2)) };
    let value = ask(&store, upload).await.unwrap().into_required().unwrap();
    assert_eq!(schema.count("ttl_chunks"), 2);
    end_holds(&schema).await;
    assert_eq!(schema.count("ttl_chunks"), 0);
    let set = ask(&store, Op::Set { key: "a".into(), value, guard: Guard::Always }).await;
    assert!(set.unwrap_err().changed_nothing());
    assert_eq!(schema.count("ttl_entries"), 0);
}

#[test]
fn the_store_works_and_reclaims_on_each_new_runtime() {
    let schema = Schema::new();
    let kv = Runtime::new().unwrap().block_on(schema.kv());
    for _ in 0..2 {
        Runtime::new().unwrap().block_on(async {
            kv.set_stream("a", body(1)).await.unwrap();
            assert!(kv.delete("a").await.unwrap());
            end_holds(&schema).await;
        });
        assert_eq!(schema.count("ttl_chunks"), 0);
    }
}
