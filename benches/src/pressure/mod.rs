//! Whether reclaiming and events keep up with writers, and with handlers that fail. What a
//! stalled server costs, and for how long a script holds Redis.

mod failing;
mod scripts;
mod stalled;
mod subject;
mod writers;

use std::time::Duration;

use clap::{Args, ValueEnum};
use tokio::runtime::{Builder, Runtime};

use crate::harness;

#[derive(Args)]
#[group(id = "pressure")]
pub struct Options {
    /// How long each case runs.
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(2..))]
    case_seconds: u64,
    /// The numbers of tasks that write.
    #[arg(long, value_delimiter = ',', default_value = "1,200,2000")]
    writers: Vec<usize>,
    /// The numbers of events that always fail. A tenth as many healthy ones come each second.
    #[arg(long, value_delimiter = ',', default_value = "1000,10000")]
    failing: Vec<usize>,
    /// The tables to make. Memory that an earlier part has freed would hide what `stalled` takes.
    #[arg(long, value_delimiter = ',', default_value = "stalled,writers,failing,scripts")]
    pressure_parts: Vec<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Stalled,
    Writers,
    Failing,
    Scripts,
}

pub fn run(common: &harness::Options, options: &Options) {
    let stores = Vec::from_iter(
        ["Memory", "Disk", "Redis", "Postgres"].into_iter().filter(|name| common.includes(name)),
    );
    let length = Duration::from_secs(options.case_seconds);
    for part in &options.pressure_parts {
        match part {
            Part::Stalled => stalled::run(&stores, length),
            Part::Writers => writers::run(common, &stores, &options.writers, length),
            Part::Failing => failing::run(&stores, &options.failing, length),
            Part::Scripts if stores.contains(&"Redis") => scripts::run(),
            Part::Scripts => {}
        }
    }
}

fn runtime(threads: usize) -> Runtime {
    let mut builder =
        if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.worker_threads(threads).enable_all().build().expect("no runtime")
}
