//! Whether reclaiming and events keep up with writers, and with handlers that fail.

mod failing;
mod writers;

use std::time::Duration;

use clap::Args;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use tower::Layer;
use tower_ttl::{
    Events, Kv, TtlLayer,
    protocol::BoxStore,
    store::{Disk, Memory},
};

use crate::harness;

const TTL: Duration = Duration::from_millis(500);

#[derive(Args)]
#[group(id = "pressure")]
pub struct Options {
    /// How long each case runs.
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(2..))]
    case_seconds: u64,
    /// The numbers of tasks that write.
    #[arg(long, value_delimiter = ',', default_value = "1,200,2000")]
    writers: Vec<usize>,
}

pub fn run(common: &harness::Options, options: &Options) {
    let stores =
        Vec::from_iter(["Memory", "Disk"].into_iter().filter(|name| common.includes(name)));
    let length = Duration::from_secs(options.case_seconds);
    writers::run(common, &stores, &options.writers, length);
    failing::run(&stores, length);
}

fn runtime(threads: usize) -> Runtime {
    let mut builder =
        if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.worker_threads(threads).enable_all().build().expect("no runtime")
}

/// An empty store, behind a layer.
struct Subject {
    kv: Kv,
    /// The store with no layer, which also lists what has expired.
    raw: Kv,
    memory: Option<Memory>,
    _dir: TempDir,
}

impl Subject {
    async fn new(name: &str, events: Events) -> Self {
        let (dir, memory) = (TempDir::new().unwrap(), (name == "Memory").then(Memory::new));
        let store = match &memory {
            Some(memory) => BoxStore::new(memory.clone()),
            None => BoxStore::new(Disk::open(&dir).await.unwrap()),
        };
        let layer = TtlLayer::new(TTL).events(events);
        // A box around `Memory` would slow its writers, and so flatter the sweeper.
        let kv = match &memory {
            Some(memory) => Kv::new(layer.layer(memory.clone())),
            None => Kv::new(layer.layer(store.clone())),
        };
        Self { kv, raw: Kv::new(store), memory, _dir: dir }
    }

    async fn stored(&self) -> usize {
        match &self.memory {
            Some(memory) => memory.len(),
            None => futures_util::StreamExt::count(self.raw.keys("").await.unwrap()).await,
        }
    }
}
