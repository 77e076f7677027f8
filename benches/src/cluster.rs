//! `Kv` over a Cluster of three primaries, beside redis-rs's own Cluster client.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::future::join_all;
use redis::{cluster::ClusterClient, cluster_async::ClusterConnection, io::tcp::TcpSettings};
use rustix::time::{ClockId, clock_gettime};
use tokio::{runtime::Builder, time::sleep};
use tower::Layer;
use tower_ttl::{Events, Expiry, Kv, TtlLayer, store::Redis};

use crate::{
    harness::{Comparison, Dataset, Options, Ratio, Script, interleaved_medians},
    servers::Cluster,
};

const KEYS: usize = 10_000;
/// How many calls are in flight, and how many make a round.
const LOADS: [(usize, usize); 2] = [(1, 3000), (64, 30_000)];
const IDLE_FOR: Duration = Duration::from_secs(3);

const BARE: &str = "redis-rs";
const OURS: &str = "Kv";

enum Client {
    Bare(ClusterConnection),
    Ours(Kv),
}

impl Client {
    async fn follow(&self, script: &Script) {
        match self {
            Self::Bare(connection) => {
                let mut connection = connection.clone();
                for (key, step) in script.iter() {
                    if let Some(ttl) = step.write {
                        let mut set = redis::cmd("SET");
                        set.arg((key, &step.value[..], "PX", ttl.as_millis() as u64));
                        set.exec_async(&mut connection).await.unwrap();
                    } else {
                        let found: Option<Vec<u8>> =
                            redis::cmd("GET").arg(key).query_async(&mut connection).await.unwrap();
                        step.verify(found.map(Bytes::from));
                    }
                }
            }
            Self::Ours(kv) => {
                for (key, step) in script.iter() {
                    match step.write {
                        Some(ttl) => kv.set(key, step.value.clone()).ttl(ttl).await.unwrap(),
                        None => step.verify(kv.get(key).await.unwrap()),
                    }
                }
            }
        }
    }

    /// Follows all scripts at once, and gives the calls per second.
    async fn rate(&self, scripts: &[Script]) -> f64 {
        let start = Instant::now();
        join_all(scripts.iter().map(|script| self.follow(script))).await;
        scripts.iter().map(Script::len).sum::<usize>() as f64 / start.elapsed().as_secs_f64()
    }
}

pub fn run(options: &Options) {
    let cluster = Cluster::start(3);
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let bare = ClusterClient::builder(cluster.urls())
        .tcp_settings(TcpSettings::default().set_nodelay(true))
        .build()
        .unwrap();
    let bare = Client::Bare(runtime.block_on(bare.get_async_connection()).unwrap());
    let ours = Client::Ours(runtime.block_on(connect(&cluster, "ttl:", Events::off())));
    let (names, mut clients): (Vec<_>, Vec<_>) =
        [(BARE, bare), (OURS, ours)].into_iter().filter(|(name, _)| options.includes(name)).unzip();

    let data = Dataset::new(KEYS, options);
    for client in &clients {
        runtime.block_on(client.rate(&data.fill(64)));
    }
    let ratio = Ratio { heading: "Kv vs redis-rs", of: OURS, over: BARE };
    let mut table = Comparison::new(&["call", "in flight"], &names, &[ratio]);
    for (call, write_percent) in [("get", 0), ("set", 100)] {
        for (in_flight, calls) in LOADS {
            let scripts = data.uniform(in_flight, calls, write_percent);
            let sample = |client: &mut Client| runtime.block_on(client.rate(&scripts));
            table.row(
                &[&call, &in_flight],
                interleaved_medians(options.rounds, &mut clients, sample),
            );
        }
    }
    println!("## Cluster of 3 primaries, events off: calls per second\n\n{table}");
    drop(clients);
    println!("## An idle Cluster\n\n{}", runtime.block_on(idle_cost(&cluster)));
}

async fn connect(cluster: &Cluster, prefix: &str, events: Events) -> Kv {
    let store = Redis::builder().prefix(prefix).cluster(&cluster.urls()).await.unwrap();
    let kv = Kv::new(TtlLayer::new(Expiry::Never).events(events).layer(store));
    // The first call starts the events.
    kv.sweep().await.unwrap();
    kv
}

async fn idle_cost(cluster: &Cluster) -> Comparison {
    let columns = ["servers, % of a core", "instances, % of a core", "kB/s sent"];
    let mut table = Comparison::new(&["instances with events on"], &columns, &[]);
    for count in [0, 1, 4] {
        let _instances =
            join_all((0..count).map(|_| connect(cluster, "idle:", Events::on_startup()))).await;
        // The scan for untracked keys ends in this time.
        sleep(Duration::from_secs(2)).await;
        let (start, before) = (Instant::now(), usage(cluster));
        sleep(IDLE_FOR).await;
        let (after, seconds) = (usage(cluster), start.elapsed().as_secs_f64());
        table.row(&[&count], after.iter().zip(before).map(|(a, b)| (a - b) / seconds).collect());
    }
    table
}

/// The processor time of the servers and of this thread in hundredths of a second, and the kilobytes
/// that the servers have received.
fn usage(cluster: &Cluster) -> [f64; 3] {
    let mut totals: HashMap<String, f64> = HashMap::new();
    for info in cluster.primaries.iter().map(|node| node.query::<String>("INFO")) {
        for (name, figure) in info.lines().filter_map(|line| line.split_once(':')) {
            *totals.entry(name.into()).or_default() += figure.parse().unwrap_or(0.0);
        }
    }
    let own = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    [
        100.0 * (totals["used_cpu_sys"] + totals["used_cpu_user"]),
        100.0 * own.as_secs_f64(),
        totals["total_net_input_bytes"] / 1000.0,
    ]
}
