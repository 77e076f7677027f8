//! Every operation, through each interface, on each store. One caller, so these are latencies.

mod rig;

use clap::ValueEnum;
use tokio::runtime::{Builder, Runtime};
use tower_ttl::{
    protocol::Store,
    store::{Disk, Fanout, Memory, Postgres, Redis},
};

use self::rig::{Operation, Rig};
use crate::{
    clusters,
    harness::{self, Comparison, Ratio, interleaved_medians},
    memory::contenders::plain_store,
    servers::Server,
};

const INTERFACES: [&str; 3] = ["Service", "Kv", "keyspace"];
const RATIOS: [Ratio; 2] = [
    Ratio { heading: "Kv / Service", of: "Kv", over: "Service" },
    Ratio { heading: "keyspace / Service", of: "keyspace", over: "Service" },
];

pub fn run(common: &harness::Options) {
    let runtime = Builder::new_current_thread().enable_all().build().expect("no runtime");
    let mut suite = Suite {
        common,
        runtime,
        table: Comparison::new(&["store", "operation"], &INTERFACES, &RATIOS),
    };
    suite.time("Memory", 10_000, async || Memory::new());
    suite.time("plain", 10_000, async || plain_store());
    suite.time("Fanout", 5000, async || {
        Fanout::new().target("a", Memory::new()).target("b", Memory::new())
    });
    let dir = tempfile::tempdir().expect("no folder");
    suite.time("Disk", 64, async || {
        Disk::open(dir.path().join(fastrand::u64(..).to_string())).await.expect("no disk")
    });
    if common.includes("Redis") {
        let server = Server::start(&[]);
        suite.time("Redis", 300, async || {
            server.run("FLUSHALL");
            Redis::connect(&server.url()).await.expect("no Redis")
        });
    }
    if common.includes("Postgres") {
        let server = clusters::Server::start(&[]);
        suite.time("Postgres", 32, async || {
            let builder = Postgres::builder().schema(format!("s{}", fastrand::u64(..)));
            builder.connect(&server.url()).await.expect("no Postgres")
        });
    }
    println!("## Operations: {}-byte keys, {}-byte values\n", common.key_len, common.value_size);
    println!("Microseconds per entry, as medians of interleaved rounds. The ratios are of time.");
    println!(
        "Where an interface lacks the operation, its figure is that of `Kv` again.\n\n{}",
        suite.table
    );
}

struct Suite<'a> {
    common: &'a harness::Options,
    runtime: Runtime,
    table: Comparison,
}

impl Suite<'_> {
    fn time<S: Store>(&mut self, name: &'static str, count: usize, fresh: impl AsyncFn() -> S) {
        let count = count.min((256 << 20) / self.common.value_size.max(1));
        // These have a clock of their own.
        let remote = matches!(name, "Redis" | "Postgres");
        for operation in Operation::value_variants()
            .iter()
            .copied()
            .filter(|&it| self.common.includes(name) && !(remote && it == Operation::Sweep))
        {
            let figures = interleaved_medians(3, &mut { INTERFACES }, |&mut interface| {
                let sample = async {
                    Rig::new(fresh().await, operation, remote, self.common)
                        .sample(interface, count)
                        .await
                };
                self.runtime.block_on(sample).expect("an operation failed")
            });
            self.table.row(&[&name, &format!("{operation:?}")], figures);
        }
    }
}
