//! Times tower-ttl beside its peers, and prints Markdown tables.
//!
//! Each suite is a module with a `run` function and a variant of [`Suite`]. What suites share is in
//! [`harness`].

mod harness;
mod memory;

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
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// The layer over `Memory`, beside moka and a bare concurrent map.
    Memory,
}

fn main() {
    let cli = Cli::parse();
    for suite in &cli.suites {
        match suite {
            Suite::Memory => memory::run(&cli.common, &cli.memory),
        }
    }
}
