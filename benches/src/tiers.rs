//! `Memory` in front of Redis: hits beside redis-rs's own cache, and how soon a write is seen.

use std::{
    num::NonZeroUsize,
    time::{Duration, Instant},
};

use bytes::Bytes;
use redis::{AsyncConnectionConfig, Client, aio::MultiplexedConnection, caching::CacheConfig};
use tokio::{runtime::Runtime, task::yield_now, time::sleep};
use tower::Layer;
use tower_ttl::{
    Kv, TtlLayer,
    store::{Fanout, Memory, Redis},
};

use crate::{
    harness::{Comparison, Dataset, Options, Ratio, Script, interleaved_medians},
    servers::Server,
};

const CALLS: usize = 200_000;
const WRITES: usize = 2000;
const TTL: Duration = Duration::from_secs(3600);

#[derive(Clone)]
enum Contender {
    Tiers(Kv),
    CacheAio(MultiplexedConnection),
}

async fn instance(url: &str) -> Kv {
    let redis = Redis::connect(url).await.unwrap();
    let tiers = Fanout::new().target("memory", Memory::new()).target("redis", redis).repair();
    Kv::new(TtlLayer::new(TTL).layer(tiers))
}

async fn cache_aio(url: &str, keys: usize) -> MultiplexedConnection {
    let cache = CacheConfig::new().set_size(NonZeroUsize::new(2 * keys).unwrap());
    let config = AsyncConnectionConfig::new().set_cache_config(cache).set_response_timeout(None);
    let client = Client::open(format!("{url}/?protocol=resp3")).unwrap();
    client.get_multiplexed_async_connection_with_config(&config).await.unwrap()
}

impl Contender {
    async fn read(mut self, script: &Script) {
        for (key, step) in script.iter() {
            step.verify(match &mut self {
                Self::Tiers(kv) => kv.get(key).await.unwrap(),
                Self::CacheAio(connection) => redis::cmd("GET")
                    .arg(key)
                    .query_async::<Option<Bytes>>(connection)
                    .await
                    .unwrap(),
            });
        }
    }
}

/// Stores each value under the key of each contender, and has both read them all.
async fn warm(server: &Server, data: &Dataset) -> [Contender; 2] {
    let mut writes = redis::pipe();
    for (key, step) in data.fill(1)[0].iter() {
        for name in [key.to_owned(), format!("ttl:{key}")] {
            writes.set_ex(name, &step.value[..], TTL.as_secs()).ignore();
        }
    }
    writes.exec(&mut server.raw()).unwrap();
    let url = server.url();
    let both = [
        Contender::Tiers(instance(&url).await),
        Contender::CacheAio(cache_aio(&url, data.len()).await),
    ];
    let scripts = data.read_all(64);
    for contender in both.iter().cycle().take(4) {
        futures_util::future::join_all(scripts.iter().map(|it| contender.clone().read(it))).await;
    }
    both
}

/// From each write's acknowledgement until another instance, which had a copy, reads the new value.
async fn lags(url: &str) -> Vec<Duration> {
    let (writer, reader) = (instance(url).await, instance(url).await);
    let mut lags = Vec::new();
    for value in (0..WRITES).map(|number| Bytes::from(number.to_string())) {
        writer.set("price", value.clone()).await.unwrap();
        let acknowledged = Instant::now();
        while reader.require("price").await.unwrap() != value {
            yield_now().await;
        }
        lags.push(acknowledged.elapsed());
        sleep(Duration::from_millis(1)).await;
        reader.require("price").await.unwrap();
    }
    lags.sort();
    lags
}

pub fn run(options: &Options) {
    let runtime = Runtime::new().expect("no runtime");
    let speed = Ratio { heading: "speed", of: "cache-aio", over: "Fanout" };
    let mut table = Comparison::new(&["keys"], &["Fanout", "cache-aio"], &[speed]);
    for keys in [5_000, 300_000] {
        let (server, data) = (Server::start(&[]), Dataset::new(keys, options));
        let mut contenders = runtime.block_on(warm(&server, &data));
        let script = &data.uniform(1, CALLS, 0)[0];
        let sample = |contender: &mut Contender| {
            let start = Instant::now();
            runtime.block_on(contender.clone().read(script));
            start.elapsed().as_nanos() as f64 / script.len() as f64
        };
        table.row(&[&keys], interleaved_medians(options.rounds, &mut contenders, sample));
    }
    println!("Wall nanoseconds per hit\n\n{table}");

    let server = Server::start(&[]);
    let lags = runtime.block_on(lags(&server.url()));
    let [median, p99] = [50, 99].map(|percent| lags[WRITES * percent / 100]);
    println!("From a write to another instance's fresh read: median {median:?}, p99 {p99:?}");
}
