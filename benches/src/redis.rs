//! `Kv` over the layer over `Redis`, beside bare redis-rs `GET` and `SET PX`, on a server of its own.

use std::time::{Duration, Instant};

use bytes::Bytes;
use clap::Args;
use redis::{
    AsyncConnectionConfig, Client, IntoConnectionInfo, aio::MultiplexedConnection,
    io::tcp::TcpSettings,
};
use tokio::{runtime::Builder, task::JoinSet};
use tower::Layer;
use tower_ttl::{Kv, TtlLayer, store::Redis};

use crate::{
    harness::{self, Comparison, Ratio, at_least, interleaved_medians},
    servers::Server,
};

const TTL: Duration = Duration::from_secs(3600);
const KEYS: usize = 256;

#[derive(Args)]
#[group(id = "redis")]
pub struct Options {
    /// The numbers of concurrent callers to try.
    #[arg(long, value_delimiter = ',', default_value = "1,32,64,128", value_parser = at_least(1))]
    callers: Vec<usize>,
    /// The sizes of values to try, in bytes.
    #[arg(long, value_delimiter = ',', default_value = "100,65536")]
    redis_sizes: Vec<usize>,
    /// How long a round lasts, in milliseconds.
    #[arg(long, default_value_t = 200)]
    round_millis: u64,
}

/// A connection like the store's: with Nagle's algorithm off, and the same time-out.
pub async fn bare_connection(url: &str) -> MultiplexedConnection {
    let info = url.into_connection_info().unwrap();
    let client = Client::open(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)));
    let config = AsyncConnectionConfig::new().set_response_timeout(Some(Duration::from_secs(5)));
    client.unwrap().get_multiplexed_async_connection_with_config(&config).await.unwrap()
}

#[derive(Clone)]
enum Contender {
    Kv(Kv),
    Bare(MultiplexedConnection),
}

impl Contender {
    async fn both(url: &str) -> Vec<Self> {
        let store = Redis::connect(url).await.unwrap();
        let kv = Kv::new(TtlLayer::new(TTL).layer(store));
        vec![Self::Kv(kv), Self::Bare(bare_connection(url).await)]
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Kv(_) => "Kv",
            Self::Bare(_) => "redis-rs",
        }
    }

    async fn set(&mut self, key: &str, value: &Bytes) {
        match self {
            Self::Kv(kv) => kv.set(key, value.clone()).await.unwrap(),
            Self::Bare(connection) => {
                let mut set = redis::cmd("SET");
                set.arg(key).arg(&value[..]).arg("PX").arg(TTL.as_millis() as u64);
                set.exec_async(connection).await.unwrap();
            }
        }
    }

    async fn get(&mut self, key: &str) -> Option<Bytes> {
        match self {
            Self::Kv(kv) => kv.get(key).await.unwrap(),
            Self::Bare(connection) => {
                redis::cmd("GET").arg(key).query_async(connection).await.unwrap()
            }
        }
    }
}

#[derive(Clone)]
struct Load {
    keys: Vec<String>,
    value: Bytes,
    writes: bool,
    duration: Duration,
}

impl Load {
    /// Operations a second, over all callers.
    async fn rate(&self, contender: &Contender, callers: usize) -> f64 {
        let prepared: Vec<_> = (0..callers).map(|_| (self.clone(), contender.clone())).collect();
        let start = Instant::now();
        let calls = prepared.into_iter().enumerate();
        let calls = calls.map(|(first, (load, contender))| load.call(contender, first, start));
        let count: usize = JoinSet::from_iter(calls).join_all().await.into_iter().sum();
        count as f64 / start.elapsed().as_secs_f64()
    }

    async fn call(self, mut contender: Contender, first: usize, start: Instant) -> usize {
        let mut count = 0;
        while start.elapsed() < self.duration {
            let key = &self.keys[(first + count) % KEYS];
            if self.writes {
                contender.set(key, &self.value).await;
            } else {
                assert!(contender.get(key).await.as_ref() == Some(&self.value), "a wrong read");
            }
            count += 1;
        }
        count
    }
}

pub fn run(common: &harness::Options, options: &Options) {
    let server = Server::start(&[]);
    // One thread, which leaves a core to the server.
    let runtime = Builder::new_current_thread().enable_all().build().expect("no runtime");
    let mut contenders = runtime.block_on(Contender::both(&server.url()));
    contenders.retain(|contender| common.includes(contender.name()));
    assert!(!contenders.is_empty(), "--only takes Kv or redis-rs");

    let names: Vec<_> = contenders.iter().map(Contender::name).collect();
    let ratio = Ratio { heading: "Kv vs redis-rs", of: "Kv", over: "redis-rs" };
    let mut table = Comparison::new(&["operation", "bytes", "callers"], &names, &[ratio]);
    let keys: Vec<_> = (0..KEYS).map(|key| format!("{key:0len$}", len = common.key_len)).collect();
    let duration = Duration::from_millis(options.round_millis);
    for size in &options.redis_sizes {
        let value = Bytes::from(vec![b'x'; *size]);
        for contender in &mut contenders {
            keys.iter().for_each(|key| runtime.block_on(contender.set(key, &value)));
        }
        for (operation, writes) in [("get", false), ("set", true)] {
            let load = Load { keys: keys.clone(), value: value.clone(), writes, duration };
            for callers in &options.callers {
                let rates = interleaved_medians(common.rounds, &mut contenders, |contender| {
                    runtime.block_on(load.rate(contender, *callers))
                });
                table.row(&[&operation, size, callers], rates);
            }
        }
    }
    println!("## Redis: operations a second\n\n{table}");
}
