//! The layer over `Disk`. Its folders go where `TMPDIR` says, which must be a real disk.

mod churn;
mod contenders;
mod opening;
mod sqlite;
mod streams;
mod values;

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use tokio::runtime::Builder;

use crate::harness::{self, at_least};

#[derive(Args)]
#[group(id = "disk")]
pub struct Options {
    /// The tables to make.
    #[arg(long, value_delimiter = ',', default_value = "writes,gets,streams,opening")]
    disk_parts: Vec<Part>,
    /// MiB in a stream.
    #[arg(long, default_value_t = 256, value_parser = at_least(1))]
    stream_mib: usize,
    /// Measures the opening of one folder, for the process that started this one.
    #[arg(long, hide = true)]
    probe: Option<PathBuf>,
    /// Fills the journal of one folder, and ends without closing it.
    #[arg(long, hide = true)]
    crash: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Writes,
    Gets,
    Streams,
    Opening,
    Churn,
}

pub fn run(common: &harness::Options, options: &Options) {
    let runtime = Builder::new_multi_thread().enable_time().build().expect("a runtime");
    if let Some(dir) = &options.probe {
        return runtime.block_on(opening::probe(dir));
    }
    if let Some(dir) = &options.crash {
        return runtime.block_on(opening::crash(dir));
    }
    for part in &options.disk_parts {
        match part {
            Part::Writes => values::writes(&runtime, common),
            Part::Gets => values::gets(&runtime, common),
            Part::Streams => streams::run(&runtime, common, options.stream_mib),
            Part::Churn => runtime.block_on(churn::run(common, common.churn_seconds)),
            Part::Opening => opening::run(&runtime, common),
        }
    }
}
