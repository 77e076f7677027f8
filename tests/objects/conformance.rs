use std::{cell::Cell, sync::Arc};

use object_store::{ObjectStore, local::LocalFileSystem, memory::InMemory};
use tempfile::TempDir;
use tower::Layer;
use tower_ttl::{
    Kv,
    store::{Fanout, Memory, ObjectLayer, Postgres, Redis},
    testing::conformance::Suite,
};

use crate::{postgres, redis, rig::ALONE, s3::S3};

/// All cases share the bucket. The suite's large stream takes several objects.
fn layer(objects: Arc<dyn ObjectStore>) -> ObjectLayer {
    ObjectLayer::new(objects).object_size(300_000)
}

fn folder(dir: &TempDir) -> Arc<dyn ObjectStore> {
    Arc::new(LocalFileSystem::new_with_prefix(dir.path()).unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_folder_over_memory() {
    let _alone = ALONE.lock().await;
    let dir = TempDir::new().unwrap();
    Suite::new(async |_| layer(folder(&dir)).layer(Memory::new())).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_target_of_a_fanout() {
    let _alone = ALONE.lock().await;
    let layer = layer(Arc::new(InMemory::new()));
    let tiers =
        || Fanout::new().target("front", Memory::new()).target("back", layer.layer(Memory::new()));
    Suite::new(async |_| tiers()).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn s3_over_redis() {
    let _alone = ALONE.lock().await;
    let (s3, server, count) = (S3::start(), redis::Server::start(&[]), Cell::new(0));
    let layer = layer(s3.objects());
    let suite = Suite::new(async |_| {
        let builder = Redis::builder().prefix(format!("case{}:", count.replace(count.get() + 1)));
        layer.layer(builder.connect(&server.url()).await.unwrap())
    });
    suite.real_time().run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_folder_over_postgres() {
    let _alone = ALONE.lock().await;
    let (dir, url) = (TempDir::new().unwrap(), postgres::Server::shared().url());
    let suite = Suite::new(async |_| {
        let builder = Postgres::builder().schema(postgres::fresh_name()).max_connections(2);
        let store = builder.connect(&url).await.unwrap();
        // The server compiles a schema's functions at their first call, which a case has no time for.
        let kv = Kv::new(store.clone());
        kv.set("first", "").await.unwrap();
        kv.delete("first").await.unwrap();
        layer(folder(&dir)).layer(store)
    });
    suite.real_time().run().await;
}
