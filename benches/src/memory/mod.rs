//! The layer over `Memory`, through `Service` and through `Kv`, beside its peers and the floor.

pub mod churn;
pub mod contenders;
mod process;
mod runner;

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use tower_ttl::Kv;

use self::{
    contenders::{Amalgam, Cached, Contender, Floor, Layered, Moka, Plain},
    process::{Process, Task, Work},
    runner::runner,
};
use crate::harness::{self, Comparison, Ratio, Spread, at_least, interleaved_medians};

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
    Ratio { heading: "Kv vs amalgam", of: Amalgam::NAME, over: Kv::NAME },
    Ratio { heading: "Kv vs floor", of: Floor::NAME, over: Kv::NAME },
];

const SIZE_RATIO: Ratio = Ratio { heading: "Kv / moka", of: Kv::NAME, over: Moka::NAME };

pub fn run(common: &harness::Options, options: &Options) {
    let mut runners = vec![
        runner::<Layered>(),
        runner::<Kv>(),
        runner::<Plain>(),
        runner::<Moka>(),
        runner::<Amalgam>(),
        runner::<Cached>(),
        runner::<Floor>(),
    ];
    if let Some(contender) = process::contender() {
        let (_, runner) = runners.into_iter().find(|(name, _)| *name == contender).expect("a name");
        return process::serve(runner, common);
    }
    runners.retain(|(name, _)| common.includes(name));
    assert!(!runners.is_empty(), "--only takes Service, Kv, plain, moka, amalgam, cached or floor");
    let suite = Suite { common, options, names: runners.iter().map(|(name, _)| *name).collect() };

    println!("## Memory: {}-byte keys, {}-byte values\n", common.key_len, common.value_size);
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
    names: Vec<&'static str>,
}

impl Suite<'_> {
    fn processes(&self) -> impl Iterator<Item = Process> {
        self.names.iter().map(|name| Process::start(name, self.common))
    }

    fn print_footprint(&self) {
        let keys = *self.options.keys.iter().max().expect("at least one number of keys");
        let task = Task { keys, threads: 1, ops: keys, work: Work::Footprint };
        let footprints = self.processes().map(|mut process| process.run(task));
        let (sizes, allocations) = footprints.map(|figures| (figures[0], figures[1])).unzip();

        let mut table = Comparison::new(&["keys"], &self.names, &[SIZE_RATIO]);
        table.row(&[&keys], sizes);
        println!("Heap bytes per entry, with its key and without its payload.\n\n{table}");
        let mut table = Comparison::new(&["keys"], &self.names, &[]);
        table.row(&[&keys], allocations);
        println!("Allocations in the first get of each entry.\n\n{table}");
    }

    fn print_speed(&self) {
        let &Options { ops, insert_rounds, ref workloads, .. } = self.options;
        let insert = (Workload::Insert, "first insert", Work::Insert, insert_rounds);
        let steady = STEADY.map(|(workload, label, spread, writes)| {
            (workload, label, Work::Steady(spread, writes), self.common.rounds)
        });
        let rows = [&[insert][..], &steady].concat();
        let mut table =
            Comparison::new(&["workload", "keys", "threads"], &self.names, &SPEED_RATIOS);
        for &keys in &self.options.keys {
            let mut processes = Vec::from_iter(self.processes());
            for &threads in &self.options.threads {
                for &(_, label, work, rounds) in
                    rows.iter().filter(|row| workloads.contains(&row.0))
                {
                    let task = Task { keys, threads, ops, work };
                    let sample = |process: &mut Process| process.run(task)[0];
                    let figures = interleaved_medians(rounds, &mut processes, sample);
                    table.row(&[&label, &keys, &threads], figures);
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
}
