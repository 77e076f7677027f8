//! Times tower-ttl beside its peers, and prints Markdown tables.
//!
//! Each suite is a module with a `run` function and a variant of [`Suite`]. What suites share is in
//! [`harness`].

mod cluster;
#[path = "../../tests/support/postgres/mod.rs"]
mod clusters;
mod counters;
mod disk;
mod events;
mod files;
mod harness;
mod http;
mod load;
mod memory;
mod operations;
mod postgres;
mod pressure;
mod rate_limit;
mod redis;
mod redis_calls;
mod revoke;
#[path = "../../tests/support/s3_client.rs"]
mod s3_client;
#[path = "../../tests/support/redis/mod.rs"]
mod servers;
mod sessions;
mod tags;
mod tiers;
mod wrk;

use clap::{Parser, ValueEnum};

/// Times tower-ttl beside its peers. Trust the ratios: times move from run to run.
#[derive(Parser)]
struct Cli {
    /// The suites to run.
    #[arg(default_value = "memory")]
    suites: Vec<Suite>,
    #[command(flatten)]
    common: harness::Options,
    #[command(flatten, next_help_heading = "The memory suite")]
    memory: memory::Options,
    #[command(flatten, next_help_heading = "The churn suite")]
    churn: memory::churn::Options,
    #[command(flatten, next_help_heading = "The pressure suite")]
    pressure: pressure::Options,
    #[command(flatten, next_help_heading = "The disk suite")]
    disk: disk::Options,
    #[command(flatten, next_help_heading = "The events suite")]
    events: events::Options,
    #[command(flatten, next_help_heading = "The files suite")]
    files: files::Options,
    #[command(flatten, next_help_heading = "The redis suite")]
    redis: redis::Options,
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// The layer over `Memory`, beside moka, amalgam-cache and a bare concurrent map.
    Memory,
    /// `Memory` under churn, eviction and a million entries that expire at once.
    Churn,
    /// Whether reclaiming and events keep up with many writers, and with handlers that fail. What a
    /// stalled server costs, and the longest script. `--only` takes the name of a store.
    Pressure,
    /// `increment` on `Memory`, beside moka's `and_compute_with`.
    Counters,
    /// `tagged` among few keys and among many. `--only` takes the name of a store.
    Tags,
    /// Every operation, through each interface. `--only` takes `Memory`, `plain`, `Fanout`, `Disk`,
    /// `Redis` and `Postgres`.
    Operations,
    /// The layer over `Disk`, beside the redb store of `cached`, SQLite and a plain file.
    Disk,
    /// The lag of expiry events, and writes to Redis with events on. `--only` takes `Memory`,
    /// `Disk`, `Postgres`, `Redis`, `notifications` and `writes`.
    Events,
    /// A large file through `ObjectLayer`, beside bare object_store, and its last bytes on each store.
    /// `--only` takes `transfers`, `objects`, `Memory`, `Disk`, `Redis` and `Postgres`.
    Files,
    /// Gets and sets on a Redis Cluster, beside redis-rs, and what idle polling for events costs.
    Cluster,
    /// Hits of `get_or_load`, beside moka and amalgam-cache.
    Load,
    /// `Memory` in front of Redis, beside redis-rs's cache, and the lag of a write.
    Tiers,
    /// The session store, beside tower-sessions' Redis store. Needs `redis-server`.
    Sessions,
    /// `revoke_all` among 1,000 and 500,000 sessions. `--only` takes the name of a store.
    Revoke,
    /// The rate limit, beside tower_governor and a counter script. Needs `wrk` and `redis-server`.
    RateLimit,
    /// The example server, beside a constant route. Needs `wrk`.
    Http,
    /// Sessions on `Postgres` beside tower-sessions' SQLx store, and its tables under churn. `--only`
    /// takes `sessions` and `churn`.
    Postgres,
    /// `Redis` beside bare redis-rs.
    Redis,
    /// `increment` and `get_many` on Redis, beside a bare script and `MGET`.
    RedisCalls,
}

fn main() {
    let cli = Cli::parse();
    for suite in &cli.suites {
        match suite {
            Suite::Memory => memory::run(&cli.common, &cli.memory),
            Suite::Churn => memory::churn::run(&cli.common, &cli.churn),
            Suite::Pressure => pressure::run(&cli.common, &cli.pressure),
            Suite::Counters => counters::run(&cli.common),
            Suite::Tags => tags::run(&cli.common),
            Suite::Operations => operations::run(&cli.common),
            Suite::Cluster => cluster::run(&cli.common),
            Suite::Disk => disk::run(&cli.common, &cli.disk),
            Suite::Events => events::run(&cli.common, &cli.events),
            Suite::Files => files::run(&cli.common, &cli.files),
            Suite::Load => load::run(&cli.common),
            Suite::Tiers => tiers::run(&cli.common),
            Suite::Sessions => sessions::run(&cli.common),
            Suite::Revoke => revoke::run(&cli.common),
            Suite::RateLimit => rate_limit::run(&cli.common),
            Suite::Http => http::run(&cli.common),
            Suite::Postgres => postgres::run(&cli.common),
            Suite::Redis => redis::run(&cli.common, &cli.redis),
            Suite::RedisCalls => redis_calls::run(&cli.common),
        }
    }
}
