//! How late expiry events come, and what they cost a write on Redis.

mod lag;
mod writes;

use std::time::Duration;

use clap::Args;
use tower::Layer;
use tower_ttl::{Events, Kv, TtlLayer, protocol::Store};

use crate::harness::{self, at_least};

#[derive(Args)]
#[group(id = "events")]
pub struct Options {
    /// Long-lived entries in the store.
    #[arg(long, default_value_t = 1_000_000)]
    long_lived: usize,
    /// Entries that fall due among them, spread over a second.
    #[arg(long, default_value_t = 1000, value_parser = at_least(1))]
    due: usize,
    /// Seconds to wait for events after the last deadline.
    #[arg(long, default_value_t = 10)]
    window: u64,
}

pub fn run(common: &harness::Options, options: &Options) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(lag::run(common, options));
    if common.includes("writes") {
        writes::run(&runtime, common);
    }
}

fn key(kind: &str, index: usize, common: &harness::Options) -> String {
    format!("{kind}{index:0width$}", width = common.key_len - kind.len())
}

fn with_events(store: impl Store) -> Kv {
    let layer = TtlLayer::new(Duration::from_secs(3600));
    Kv::new(layer.events(Events::on_startup()).layer(store))
}
