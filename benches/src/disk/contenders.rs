//! The stores that are timed, each with every write on disk before it is acknowledged.

use std::{
    fs,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use cached::{ConcurrentCached, ConcurrentCachedAsync, RedbCache, SerializeCachedAsync};
use futures_util::future::try_join_all;
use tower::Layer;
use tower_ttl::{Kv, TtlLayer, store::Disk};

use super::sqlite::Sqlite;
use crate::harness::{Dataset, Script};

pub const OURS: &str = "tower-ttl";
pub const CACHED: &str = "cached";
pub const SQLITE: &str = "SQLite";
pub const DEFAULT_CACHE: usize = 64 << 20;
const TTL: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub enum Contender {
    Ours(Kv),
    /// Through its async calls, since the others would block a worker.
    Cached(Arc<RedbCache<String, Bytes>>),
    Sqlite(Sqlite),
}

pub async fn open(dir: &Path, cache: usize) -> Kv {
    Kv::new(TtlLayer::new(TTL).layer(Disk::open_with_cache(dir, cache).await.expect("Disk opens")))
}

/// The length of the files under `path`, in MiB.
pub fn size_mib(path: &Path) -> f64 {
    match fs::read_dir(path) {
        Ok(files) => files.flatten().map(|file| size_mib(&file.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0.0, |file| file.len() as f64 / f64::from(1 << 20)),
    }
}

fn open_cached(dir: &Path, durable: bool) -> RedbCache<String, Bytes> {
    let builder = RedbCache::builder("bench").disk_dir(dir).ttl(TTL);
    builder.durable(durable).build().expect("cached opens")
}

impl Contender {
    /// Writes `data` by the quickest way, and opens the store anew. `cached` has no setting for its
    /// cache, which is 1 GiB.
    pub async fn holding(name: &str, dir: &Path, data: &Dataset, cache: usize) -> Self {
        if name == OURS {
            let filling = Self::Ours(open(dir, DEFAULT_CACHE).await);
            filling.play(data.fill(4096)).await;
            filling.close().await;
            return Self::Ours(open(dir, cache).await);
        }
        if name == SQLITE {
            return Self::Sqlite(Sqlite::holding(dir, data, cache));
        }
        let filling = open_cached(dir, false);
        for (key, step) in data.fill(1)[0].iter() {
            filling.cache_set(key.to_owned(), step.value.clone()).expect("a write");
        }
        filling.flush().expect("a flush");
        drop(filling);
        Self::Cached(Arc::new(open_cached(dir, true)))
    }

    /// Follows each script in a task of its own, and gives thousands of steps per second.
    pub async fn play(&self, scripts: Vec<Script>) -> f64 {
        let steps: usize = scripts.iter().map(Script::len).sum();
        let start = Instant::now();
        let tasks = scripts.into_iter().map(|script| tokio::spawn(self.clone().follow(script)));
        try_join_all(tasks).await.expect("a timed task failed");
        steps as f64 / start.elapsed().as_secs_f64() / 1e3
    }

    async fn follow(self, script: Script) {
        let steps: Vec<_> = script.iter().collect();
        for (key, step) in steps {
            match (&self, step.write) {
                (Self::Ours(kv), Some(ttl)) => {
                    kv.set(key, step.value.clone()).ttl(ttl).await.expect("a write");
                }
                (Self::Ours(kv), None) => step.verify(kv.get(key).await.expect("a read")),
                (Self::Sqlite(sqlite), Some(ttl)) => sqlite.set(key, step.value.clone(), ttl).await,
                (Self::Sqlite(sqlite), None) => step.verify(sqlite.get(key).await),
                (Self::Cached(cache), Some(_)) => {
                    cache.async_cache_set_ref(&key.into(), &step.value).await.expect("a write");
                }
                (Self::Cached(cache), None) => {
                    step.verify(cache.async_cache_get(&key.into()).await.expect("a read"));
                }
            }
        }
    }

    pub async fn close(self) {
        if let Self::Ours(kv) = self {
            kv.close().await.expect("Disk closes");
        }
    }
}
