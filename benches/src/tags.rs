//! `tagged`, among few and among many other keys that have tags of their own.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Runtime;
use tower::Layer;
use tower_ttl::{
    Kv, TtlLayer,
    protocol::Store,
    store::{Disk, Memory, Postgres, Redis},
};

use crate::{
    clusters,
    harness::{Comparison, Options, Ratio, interleaved_medians},
    servers,
};

const KEYS_PER_TAG: usize = 4;
const CALLS: usize = 2000;

async fn filled(store: impl Store, keys: usize, options: &Options) -> Kv {
    let kv = Kv::new(TtlLayer::new(Duration::from_secs(3600)).layer(store));
    let (value, width) = (vec![7; options.value_size], options.key_len);
    let set =
        |n| kv.set(format!("{n:0width$}"), value.clone()).tag(format!("user{}", n / KEYS_PER_TAG));
    stream::iter(0..keys).map(set).buffer_unordered(4096).try_collect::<()>().await.unwrap();
    kv
}

/// In microseconds. It asks for the same tags in a small store and in a large one.
async fn time_per_call(kv: &Kv) -> f64 {
    let began = Instant::now();
    for user in 0..CALLS {
        assert_eq!(kv.tagged(format!("user{user}")).await.unwrap().count().await, KEYS_PER_TAG);
    }
    began.elapsed().as_secs_f64() * 1e6 / CALLS as f64
}

pub fn run(options: &Options) {
    let runtime = Runtime::new().expect("no runtime");
    let cost = Ratio { heading: "ratio", of: "among 1,000,000", over: "among 10,000" };
    let mut table = Comparison::new(&["store"], &["among 10,000", "among 1,000,000"], &[cost]);
    for name in
        ["Memory", "Disk", "Redis", "Postgres"].into_iter().filter(|it| options.includes(it))
    {
        let (dir, mut redis, mut postgres) = (tempfile::tempdir().unwrap(), vec![], vec![]);
        let mut stores = [10_000_usize, 1_000_000].map(|keys| {
            runtime.block_on(async {
                match name {
                    "Memory" => filled(Memory::new(), keys, options).await,
                    "Disk" => {
                        let disk = Disk::open(dir.path().join(keys.to_string())).await;
                        filled(disk.unwrap(), keys, options).await
                    }
                    "Redis" => {
                        let url = redis.push_mut(servers::Server::start(&[])).url();
                        filled(Redis::connect(&url).await.unwrap(), keys, options).await
                    }
                    _ => {
                        let url = postgres.push_mut(clusters::Server::start(&[])).url();
                        filled(Postgres::connect(&url).await.unwrap(), keys, options).await
                    }
                }
            })
        });
        let sample = |kv: &mut Kv| runtime.block_on(time_per_call(kv));
        table.row(&[&name], interleaved_medians(options.rounds, &mut stores, sample));
        stores.iter().for_each(|kv| runtime.block_on(kv.close()).unwrap());
    }
    println!("Microseconds to list the {KEYS_PER_TAG} keys of a tag\n\n{table}");
}
