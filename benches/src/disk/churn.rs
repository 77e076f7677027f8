//! Space and the sweeper's lag while a thousand writers add keys that soon expire, and afterwards.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

use bytes::Bytes;
use futures_util::TryStreamExt;
use tempfile::TempDir;
use tokio::{task::JoinSet, time::sleep};
use tower::Layer;
use tower_ttl::{
    Kv, TtlLayer,
    protocol::{Op, Timestamp, send},
    store::Disk,
};

use super::{contenders::size_mib, opening::peak_mib};
use crate::harness::{Comparison, Options};

const WRITERS: usize = 1000;
const TTL: Duration = Duration::from_secs(5);
const SAMPLE: Duration = Duration::from_millis(250);
const ROWS: u32 = 5;

pub async fn run(options: &Options, seconds: usize) {
    let dir = TempDir::new().expect("a folder");
    let disk = Disk::open(&dir).await.expect("Disk opens");
    let kv = Kv::new(TtlLayer::new(TTL).layer(disk.clone()));
    let (written, mut writers) = (Arc::new(AtomicU64::new(0)), JoinSet::new());
    for _ in 0..WRITERS {
        writers.spawn(write(kv.clone(), options.key_len, options.value_size, Arc::clone(&written)));
    }
    let columns = [
        "writes, k/s",
        "mean MiB",
        "most MiB",
        "mean lag, ms",
        "worst lag, ms",
        "due page, ms",
        "peak memory, MiB",
    ];
    let mut table = Comparison::new(&["until, s"], &columns, &[]);
    let period = Duration::from_secs(seconds as u64) / ROWS;
    for row in 1..=ROWS {
        let (start, mut sizes, mut lags, mut pages) = (Instant::now(), vec![], vec![], vec![]);
        while start.elapsed() < period {
            sleep(SAMPLE).await;
            sizes.push(size_mib(dir.path()));
            let asked = Instant::now();
            lags.push(lag_millis(&disk).await);
            pages.push(asked.elapsed().as_secs_f64() * 1e3);
        }
        let rate = written.swap(0, Relaxed) as f64 / start.elapsed().as_secs_f64() / 1e3;
        let figures = vec![
            rate,
            mean(&sizes),
            most(&sizes),
            mean(&lags),
            most(&lags),
            mean(&pages),
            peak_mib(),
        ];
        table.row(&[&(period * row).as_secs()], figures);
    }
    writers.shutdown().await;
    let stopped = Instant::now();
    while size_mib(dir.path()) > 2.0 && stopped.elapsed() < Duration::from_secs(120) {
        sleep(SAMPLE).await;
    }
    println!(
        "{WRITERS} writers of new keys with a TTL of {TTL:?}\n\n{table}\n{:.1?} after the last write, \
         the folder has {:.1} MiB\n",
        stopped.elapsed(),
        size_mib(dir.path())
    );
    kv.close().await.expect("Disk closes");
}

async fn write(kv: Kv, key_len: usize, value_size: usize, written: Arc<AtomicU64>) {
    let value = Bytes::from(vec![7; value_size]);
    loop {
        let key: String = (0..key_len).map(|_| fastrand::alphanumeric()).collect();
        kv.set(key, value.clone()).await.expect("a write");
        written.fetch_add(1, Relaxed);
    }
}

/// For how long the oldest entry that is still stored has been expired.
async fn lag_millis(disk: &Disk) -> f64 {
    let now = Timestamp::from(SystemTime::now());
    let answer = send(disk.clone(), Op::Due { now }).await;
    let mut due = answer.and_then(|answer| answer.into_listing()).expect("a listing");
    let oldest = due.try_next().await.expect("a page").and_then(|listed| listed.deadline);
    oldest.map_or(0.0, |deadline| now.since(deadline) as f64)
}

fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}

fn most(samples: &[f64]) -> f64 {
    samples.iter().copied().fold(0.0, f64::max)
}
