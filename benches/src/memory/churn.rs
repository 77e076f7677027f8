//! `Memory` while entries expire or are evicted, and among many that a call does not touch.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant, SystemTime},
};

use bytes::Bytes;
use clap::Args;
use futures_util::{StreamExt, stream};
use tokio::runtime::{Builder, Runtime};
use tower::Layer;
use tower_ttl::{
    Expiry, Kv, TtlLayer,
    store::{Memory, WhenFull},
};

use super::contenders::{Contender, Layered, Moka};
use crate::harness::{self, Comparison, Dataset, Ratio, Script, Spread, interleaved_medians};

#[derive(Args)]
#[group(id = "churn")]
pub struct Options {
    /// Also churn for this long, and print the process's memory along the way.
    #[arg(long, value_name = "SECONDS")]
    long_churn: Option<u64>,
}

const CHURN_TTL: Duration = Duration::from_millis(100);
const HOUR: Duration = Duration::from_secs(3600);

pub fn run(common: &harness::Options, options: &Options) {
    println!("## Memory under churn\n");
    // One thread, so that the sweeper's work counts against the writer's time.
    let runtime = Builder::new_current_thread().enable_time().build().expect("no runtime");
    if let Some(seconds) = options.long_churn {
        return print_long_churn(common, &runtime, Duration::from_secs(seconds));
    }
    print_churn(common, &runtime);
    print_hit_ratios(common, &runtime);
    print_mass_expiry(common);
    print_prefix_listing(common, &runtime);
}

/// Writes new keys for `time`, and gives how many.
async fn churn(
    cache: &mut impl Contender,
    first: u64,
    time: Duration,
    options: &harness::Options,
) -> u64 {
    let (start, value, width) =
        (Instant::now(), Bytes::from(vec![7; options.value_size]), options.key_len);
    let mut next = first;
    while start.elapsed() < time {
        for key in (next..next + 1000).map(|number| format!("{number:0width$}")) {
            cache.set(&key, value.clone(), CHURN_TTL).await;
        }
        next += 1000;
    }
    next - first
}

fn print_churn(common: &harness::Options, runtime: &Runtime) {
    async fn sample<C: Contender>(common: &harness::Options) -> f64 {
        let mut cache = C::empty();
        // moka's timer wheel turns about once a second, so both first get up to speed.
        let warm = churn(&mut cache, 0, Duration::from_millis(1200), common).await;
        let start = Instant::now();
        let count = churn(&mut cache, warm, Duration::from_millis(1100), common).await;
        start.elapsed().as_nanos() as f64 / count as f64
    }
    let names = [Layered::NAME, Kv::NAME, Moka::NAME];
    let figures = interleaved_medians(3, &mut { names }, |&mut name| match name {
        Layered::NAME => runtime.block_on(sample::<Layered>(common)),
        Kv::NAME => runtime.block_on(sample::<Kv>(common)),
        _ => runtime.block_on(sample::<Moka>(common)),
    });
    let mut table = Comparison::new(&["workload"], &names, &super::SPEED_RATIOS);
    table.row(&[&"steady churn"], figures);
    println!(
        "Nanoseconds per write of a new key that lives 100 ms, reclaiming included.\n\n{table}"
    );
}

fn print_long_churn(common: &harness::Options, runtime: &Runtime, time: Duration) {
    let (mut cache, mut written, mut heap) = (Layered::empty(), 0, 0);
    let mut table = Comparison::new(&["seconds", "writes"], &["heap MiB", "resident MiB"], &[]);
    for tenth in 1..=10 {
        let allocated = allocation_counter::measure(|| {
            written += runtime.block_on(churn(&mut cache, written, time / 10, common));
        });
        heap += allocated.bytes_current;
        let resident = memory_stats::memory_stats().expect("no memory figures").physical_mem;
        let sizes = [heap as f64, resident as f64].map(|bytes| bytes / f64::from(1 << 20));
        table.row(&[&(time / 10 * tenth).as_secs(), &written], sizes.into());
    }
    println!("{table}");
}

fn print_hit_ratios(common: &harness::Options, runtime: &Runtime) {
    async fn hit_percent(cache: &mut impl Contender, trace: &Script) -> f64 {
        let mut hits = 0;
        for (key, step) in trace.iter() {
            match cache.get(key).await {
                Some(_) => hits += 1,
                None => cache.set(key, step.value.clone(), HOUR).await,
            }
        }
        100.0 * f64::from(hits) / trace.len() as f64
    }
    let trace = Dataset::new(100_000, common).picks(Spread::Zipf, 1, 1_000_000, 0).remove(0);
    println!(
        "The share of hits in a million Zipf reads of 100,000 keys, each miss being stored.\n"
    );
    println!("| room for | Memory | moka |\n| --- | --: | --: |");
    for entries in [1000, 10_000] {
        let bytes = entries * (common.key_len + common.value_size + 64) as u64;
        let (ours, theirs) = runtime.block_on(async {
            let mut ours = TtlLayer::new(HOUR).layer(Memory::bounded(bytes, WhenFull::Evict));
            let mut theirs: Moka = moka::future::Cache::builder()
                .max_capacity(entries)
                .build_with_hasher(Default::default());
            (hit_percent(&mut ours, &trace).await, hit_percent(&mut theirs, &trace).await)
        });
        println!("| {entries} | {ours:.1}% | {theirs:.1}% |");
    }
    println!();
}

/// Reads `script` round and round until `stop`, and gives the 99th percentile in nanoseconds.
async fn read_until(kv: &Kv, script: &Script, stop: impl Fn() -> bool) -> f64 {
    let mut times = Vec::with_capacity(1 << 24);
    while !stop() {
        for (key, step) in script.iter() {
            let start = Instant::now();
            let found = kv.get(key).await.expect("a read failed");
            times.push(start.elapsed().as_nanos() as u32);
            step.verify(found);
        }
    }
    let rank = times.len() * 99 / 100;
    f64::from(*times.select_nth_unstable(rank).1)
}

fn print_mass_expiry(common: &harness::Options) {
    const LIVE: usize = 10_000;
    let runtime =
        Builder::new_multi_thread().worker_threads(1).enable_time().build().expect("no runtime");
    let (data, memory) = (Dataset::new(LIVE + 1_000_000, common), Memory::new());
    let (fill, reads) = (data.fill(1).remove(0), Dataset::new(LIVE, common).fill(1).remove(0));
    let deadline = SystemTime::now() + Duration::from_secs(4);
    let kv = runtime.block_on(async {
        let kv = Kv::new(TtlLayer::new(deadline).layer(memory.clone()));
        for (key, step) in reads.iter() {
            kv.set(key, step.value.clone()).ttl(Expiry::Never).await.expect("a write failed");
        }
        for (key, step) in fill.iter().skip(LIVE) {
            kv.set(key, step.value.clone()).await.expect("a write failed");
        }
        kv
    });
    // The store is now the only owner of the values, so it also pays for freeing them.
    drop((data, fill));
    assert!(SystemTime::now() + Duration::from_millis(500) < deadline, "filling took too long");
    let idle = runtime.block_on(tokio::task::unconstrained(read_until(&kv, &reads, || {
        SystemTime::now() > deadline - CHURN_TTL * 4
    })));
    thread::sleep(deadline.duration_since(SystemTime::now()).unwrap_or_default());

    let done = AtomicBool::new(false);
    let (busy, took) = thread::scope(|scope| {
        let watch = scope.spawn(|| {
            while memory.len() > LIVE {
                thread::sleep(Duration::from_millis(10));
            }
            done.store(true, Ordering::Relaxed);
            deadline.elapsed().expect("the deadline has passed")
        });
        let reading =
            tokio::task::unconstrained(read_until(&kv, &reads, || done.load(Ordering::Relaxed)));
        (runtime.block_on(reading), watch.join().expect("the watcher failed"))
    });
    let ratio =
        Ratio { heading: "ratio", of: "p99 read meanwhile, ns", over: "p99 read before, ns" };
    let mut table = Comparison::new(
        &["expiring at once"],
        &["reclaimed after, ms", ratio.over, ratio.of],
        &[ratio],
    );
    table.row(&[&1_000_000], vec![took.as_secs_f64() * 1e3, idle, busy]);
    println!("{table}");
}

fn print_prefix_listing(common: &harness::Options, runtime: &Runtime) {
    const FOUND: usize = 100;
    let mut table =
        Comparison::new(&["other keys"], &["first, µs", "slowest, µs", "later, µs"], &[]);
    for others in [10_000, 1_000_000] {
        let times: Vec<f64> = runtime.block_on(async {
            let mut kv = Kv::empty();
            for (key, step) in Dataset::new(others, common).fill(1)[0].iter() {
                Contender::set(&mut kv, key, step.value.clone(), HOUR).await;
            }
            for number in 0..FOUND {
                Contender::set(&mut kv, &format!("user:{number}"), Bytes::new(), HOUR).await;
            }
            let time = async |_| {
                let start = Instant::now();
                let keys = kv.keys("user:").await.expect("a listing failed");
                assert_eq!(keys.count().await, FOUND);
                start.elapsed().as_secs_f64() * 1e6
            };
            stream::iter(0..100).then(time).collect().await
        });
        let later = times[50..].iter().sum::<f64>() / 50.0;
        table.row(&[&others], vec![times[0], times.iter().copied().fold(0.0, f64::max), later]);
    }
    println!("Listing the {FOUND} keys under one prefix, a hundred times.\n\n{table}");
}
