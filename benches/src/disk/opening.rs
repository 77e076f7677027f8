//! The time to open a folder, and the memory that a fresh process needs to read all of it.

use std::{env, fs, path::Path, process::Command, time::Instant};

use futures_util::TryStreamExt;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::contenders::{Contender, DEFAULT_CACHE, OURS, open};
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
    let times = interleaved_medians(options.rounds, &mut dirs, |dir| {
        let start = Instant::now();
        let kv = runtime.block_on(open(dir.path(), DEFAULT_CACHE));
        let time = start.elapsed();
        runtime.block_on(kv.close().into_future()).expect("Disk closes");
        time.as_secs_f64() * 1e3
    });
    let columns = ["open, ms", "file, MiB", "once open, MiB", "peak, MiB"];
    let mut table = Comparison::new(&["keys"], &columns, &[]);
    for ((keys, dir), time) in KEYS.iter().zip(&dirs).zip(times) {
        let file = fs::metadata(dir.path().join("data.redb")).expect("the database").len();
        let figures = [time, file as f64 / f64::from(1 << 20)];
        table.row(&[keys], figures.into_iter().chain(memory_of(dir.path())).collect());
    }
    println!(
        "Opening, and the growth of resident memory once open and at its peak while every key is \
         read, with a cache of {} MiB\n\n{table}",
        DEFAULT_CACHE >> 20
    );
}

fn memory_of(dir: &Path) -> Vec<f64> {
    let mut command = Command::new(env::current_exe().expect("this program"));
    let output = command.args(["disk", "--probe"]).arg(dir).output().expect("a process");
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

fn peak_mib() -> f64 {
    let status = fs::read_to_string("/proc/self/status").expect("memory is measured on Linux");
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    kib.and_then(|kib| kib.trim().parse::<f64>().ok()).expect("a peak") / 1024.0
}
