//! The layer over `Memory`, through `Service` and through `Kv`, beside moka, `cached` and the floor.

pub mod churn;
pub mod contenders;
mod runner;

use std::{path::PathBuf, time::Duration};

use clap::{Args, ValueEnum};
use tokio::runtime::{Builder, Runtime};
use tower_ttl::Kv;

use self::{
    contenders::{Cached, Contender, Floor, Layered, Moka},
    runner::{Runner, runner},
};
use crate::harness::{
    self, Comparison, Dataset, Ratio, Script, Spread, at_least, interleaved_medians,
};

#[derive(Args)]
#[group(id = "memory")]
pub struct Options {
    /// The numbers of keys to try. Memory is measured at the largest.
    #[arg(long, value_delimiter = ',', default_value = "10000,1000000", value_parser = at_least(1))]
    keys: Vec<usize>,
    /// The numbers of threads to try.
    #[arg(long, value_delimiter = ',', default_value = "1,2", value_parser = at_least(1))]
    threads: Vec<usize>,
    /// What to measure.
    #[arg(long, value_delimiter = ',', default_value = "footprint,insert,get,overwrite,mix")]
    workloads: Vec<Workload>,
    /// Operations in a round, over all threads. A round of first inserts is made of whole fills.
    #[arg(long, default_value_t = 100_000, value_parser = at_least(1))]
    ops: usize,
    /// Rounds of first inserts, which take far longer than others when there are many keys.
    #[arg(long, default_value_t = 3, value_parser = at_least(1))]
    insert_rounds: usize,
    /// Also draw the ratios to moka into this SVG file.
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    Footprint,
    Insert,
    Get,
    Overwrite,
    Mix,
    Zipf,
    HotKey,
}

/// The workloads on a full cache, each with its label and its percentage of writes.
const STEADY: [(Workload, &str, Spread, u8); 6] = [
    (Workload::Get, "get", Spread::Uniform, 0),
    (Workload::Overwrite, "overwrite", Spread::Uniform, 100),
    (Workload::Mix, "90% gets", Spread::Uniform, 10),
    (Workload::Zipf, "90% gets, Zipf", Spread::Zipf, 10),
    (Workload::HotKey, "90% gets, one key", Spread::OneKey, 10),
    (Workload::HotKey, "overwrite, one key", Spread::OneKey, 100),
];

const SPEED_RATIOS: [Ratio; 4] = [
    Ratio { heading: "Service vs moka", of: Moka::NAME, over: Layered::NAME },
    Ratio { heading: "Kv vs moka", of: Moka::NAME, over: Kv::NAME },
    Ratio { heading: "Service vs cached", of: Cached::NAME, over: Layered::NAME },
    Ratio { heading: "Service vs floor", of: Floor::NAME, over: Layered::NAME },
];

const SIZE_RATIOS: [Ratio; 2] = [
    Ratio { heading: "Service / moka", of: Layered::NAME, over: Moka::NAME },
    Ratio { heading: "Kv / moka", of: Kv::NAME, over: Moka::NAME },
];

pub fn run(common: &harness::Options, options: &Options) {
    let mut runners = vec![
        runner::<Layered>(),
        runner::<Kv>(),
        runner::<Moka>(),
        runner::<Cached>(),
        runner::<Floor>(),
    ];
    runners.retain(|runner| common.includes(runner.name()));
    assert!(!runners.is_empty(), "--only takes Service, Kv, moka, cached or floor");
    // The timed threads are their own, so the one worker is left to the sweeper.
    let runtime =
        Builder::new_multi_thread().worker_threads(1).enable_time().build().expect("no runtime");
    let mut suite = Suite { common, options, runners, runtime };

    println!("## Memory: {}-byte keys, {}-byte values\n", common.key_len, common.value_size);
    // First, while no garbage of an earlier cache is waiting to be freed.
    if options.workloads.contains(&Workload::Footprint) {
        suite.print_footprint();
    }
    if options.workloads.iter().any(|&workload| workload != Workload::Footprint) {
        suite.print_speed();
    }
}

struct Suite<'a> {
    common: &'a harness::Options,
    options: &'a Options,
    runners: Vec<Box<dyn Runner>>,
    runtime: Runtime,
}

impl Suite<'_> {
    fn table(&self, labels: &[&'static str], ratios: &[Ratio]) -> Comparison {
        let names: Vec<_> = self.runners.iter().map(|runner| runner.name()).collect();
        Comparison::new(labels, &names, ratios)
    }

    fn print_footprint(&self) {
        let keys = *self.options.keys.iter().max().expect("at least one number of keys");
        let data = Dataset::new(keys, self.common);
        let (fill, gets) = (data.fill(1), data.uniform(1, self.options.ops, 0));
        let (sizes, allocations) = (self.runners.iter())
            .map(|runner| runner.footprint(&fill[0], &gets[0]))
            .map(|footprint| (footprint.bytes_per_entry, footprint.allocations_per_get))
            .unzip();

        let mut table = self.table(&["keys"], &SIZE_RATIOS);
        table.row(&[&keys], sizes);
        println!("Heap bytes per entry, with its key and without its payload.\n\n{table}");
        let mut table = self.table(&["keys"], &[]);
        table.row(&[&keys], allocations);
        println!("Allocations per get.\n\n{table}");
    }

    fn print_speed(&mut self) {
        let Options { keys, threads, workloads, ops, .. } = self.options;
        let mut table = self.table(&["workload", "keys", "threads"], &SPEED_RATIOS);
        for keys in keys {
            let data = Dataset::new(*keys, self.common);
            for threads in threads {
                // This also leaves the caches full for the other workloads.
                let fill = data.fill(*threads);
                if workloads.contains(&Workload::Insert) {
                    table.row(&[&"first insert", keys, threads], self.time_inserts(&fill));
                } else {
                    for runner in &mut self.runners {
                        refill(&mut **runner, &self.runtime, &fill);
                    }
                }
                for (_, label, spread, writes) in
                    STEADY.iter().filter(|row| workloads.contains(&row.0))
                {
                    let scripts = data.picks(*spread, *threads, *ops, *writes);
                    table.row(&[label, keys, threads], self.time_steady(&scripts));
                }
            }
        }
        println!("Wall nanoseconds per operation, as medians of interleaved rounds.");
        println!("The ratios are of speed: above 1, tower-ttl is the faster.\n\n{table}");
        if let Some(path) = &self.options.chart {
            table.draw(path, |labels| {
                format!("{}, {} keys, {} thr.", labels[0], labels[1], labels[2])
            });
        }
    }

    fn time_inserts(&mut self, fill: &[Script]) -> Vec<f64> {
        let fills = self.options.ops.div_ceil(steps(fill));
        interleaved_medians(self.options.insert_rounds, &mut self.runners, |runner| {
            let time = (0..fills).map(|_| refill(&mut **runner, &self.runtime, fill)).sum();
            nanos_each(time, fills * steps(fill))
        })
    }

    fn time_steady(&mut self, scripts: &[Script]) -> Vec<f64> {
        interleaved_medians(self.common.rounds, &mut self.runners, |runner| {
            nanos_each(runner.time(&self.runtime, scripts), steps(scripts))
        })
    }
}

fn refill(runner: &mut dyn Runner, runtime: &Runtime, fill: &[Script]) -> Duration {
    runner.reset(runtime);
    runner.time(runtime, fill)
}

fn steps(scripts: &[Script]) -> usize {
    scripts.iter().map(Script::len).sum()
}

fn nanos_each(time: Duration, count: usize) -> f64 {
    time.as_nanos() as f64 / count as f64
}
