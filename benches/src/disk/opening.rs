//! The time to open a folder, and the memory that a fresh process needs to read all of it.

use std::{
    env, fs,
    path::Path,
    process::{self, Command},
    time::Instant,
};

use futures_util::{TryStreamExt, future::try_join_all};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::contenders::{Contender, DEFAULT_CACHE, OURS, open, size_mib};
use crate::harness::{Comparison, Dataset, Options, interleaved_medians};

const KEYS: [usize; 2] = [100_000, 1_000_000];

pub fn run(runtime: &Runtime, options: &Options) {
    let mut dirs = KEYS.map(|keys| {
        let (dir, data) = (TempDir::new().expect("a folder"), Dataset::new(keys, options));
        runtime.block_on(async {
            Contender::holding(OURS, dir.path(), &data, DEFAULT_CACHE).await.close().await;
        });
        dir
    });
    let time_to_open = |dir: &Path| {
        let start = Instant::now();
        let kv = runtime.block_on(open(dir, DEFAULT_CACHE));
        let time = start.elapsed();
        runtime.block_on(kv.close().into_future()).expect("Disk closes");
        time.as_secs_f64() * 1e3
    };
    let sizes = dirs.each_ref().map(|dir| size_mib(dir.path()));
    let closed = interleaved_medians(options.rounds, &mut dirs, |dir| time_to_open(dir.path()));
    let memory = dirs.each_ref().map(|dir| in_a_process("--probe", dir.path()));
    let crashed = interleaved_medians(options.rounds, &mut dirs, |dir| {
        in_a_process("--crash", dir.path());
        time_to_open(dir.path())
    });
    let columns = ["open, ms", "after a crash, ms", "folder, MiB", "once open, MiB", "peak, MiB"];
    let mut table = Comparison::new(&["keys"], &columns, &[]);
    for (n, keys) in KEYS.iter().enumerate() {
        table.row(&[keys], [&[closed[n], crashed[n], sizes[n]], &memory[n][..]].concat());
    }
    println!(
        "Opening, and the growth of resident memory once open and at its peak while every key is \
         read, with a cache of {} MiB\n\n{table}",
        DEFAULT_CACHE >> 20
    );
}

/// Gives the figures that it prints.
fn in_a_process(option: &str, dir: &Path) -> Vec<f64> {
    let mut command = Command::new(env::current_exe().expect("this program"));
    let output = command.args(["disk", option]).arg(dir).output().expect("a process");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "the probe failed: {errors}");
    let figures = String::from_utf8_lossy(&output.stdout);
    figures.lines().map(|figure| figure.parse().expect("a number")).collect()
}

pub async fn probe(dir: &Path) {
    let before = peak_mib();
    let kv = &open(dir, DEFAULT_CACHE).await;
    println!("{}", peak_mib() - before);
    let keys = kv.keys("").await.expect("a listing");
    let read = |key| async move { kv.require(key).await.map(drop) };
    keys.try_for_each_concurrent(64, read).await.expect("every key is read");
    println!("{}", peak_mib() - before);
    kv.close().await.expect("Disk closes");
}

/// Leaves as many small rows in the journal as it ever holds.
pub async fn crash(dir: &Path) {
    let kv = open(dir, DEFAULT_CACHE).await;
    while size_mib(&dir.join("data/journal")) < 3.9 {
        let sets = (0..256).map(|_| kv.set(fastrand::u32(..).to_string(), "").into_future());
        try_join_all(sets).await.expect("a write");
    }
    process::exit(0);
}

pub fn peak_mib() -> f64 {
    let status = fs::read_to_string("/proc/self/status").expect("memory is measured on Linux");
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    kib.and_then(|kib| kib.trim().parse::<f64>().ok()).expect("a peak") / 1024.0
}
