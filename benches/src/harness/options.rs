use clap::{Args, builder::RangedU64ValueParser};

use super::data::MIN_KEY_LEN;

/// The options of every suite.
#[derive(Args)]
#[group(id = "common")]
pub struct Options {
    /// Bytes in a key.
    #[arg(long, default_value_t = 36, value_parser = at_least(MIN_KEY_LEN))]
    pub key_len: usize,
    /// Bytes in a value.
    #[arg(long, default_value_t = 128)]
    pub value_size: usize,
    /// Interleaved rounds for each row. The table shows their median.
    #[arg(long, default_value_t = 5, value_parser = at_least(1))]
    pub rounds: usize,
    /// How long the churn on `Disk` or on `Postgres` lasts.
    #[arg(long, default_value_t = 600, value_parser = at_least(10))]
    pub churn_seconds: usize,
    /// Run only the contenders with these names, as when profiling.
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    only: Vec<String>,
}

impl Options {
    /// Whether the contender called `name` is to run.
    pub fn includes(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|only| only.eq_ignore_ascii_case(name))
    }
}

/// Parses a count of `least` or more.
pub fn at_least(least: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least as u64..)
}
