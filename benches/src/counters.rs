//! `increment` on `Memory`, beside moka's `and_compute_with`.

use std::{future::ready, time::Duration};

use ahash::RandomState;
use moka::{future::Cache, ops::compute::Op};
use tokio::runtime::Runtime;
use tower_ttl::Kv;

use crate::{
    harness::{Comparison, Dataset, Options, Ratio, Script, interleaved_medians, time_on_threads},
    memory::contenders::Contender,
};

const CALLS: usize = 200_000;
const TTL: Duration = Duration::from_secs(3600);

trait Counters: Clone + Send {
    async fn add_one(&self, key: &str) -> i64;
}

impl Counters for Kv {
    async fn add_one(&self, key: &str) -> i64 {
        self.increment(key, 1).ttl(TTL).await.expect("an increment failed").value()
    }
}

/// As in our store, a live counter keeps its deadline.
struct FromCreation;

impl<K> moka::Expiry<K, i64> for FromCreation {
    fn expire_after_create(&self, _: &K, _: &i64, _: std::time::Instant) -> Option<Duration> {
        Some(TTL)
    }
}

impl Counters for Cache<String, i64, RandomState> {
    async fn add_one(&self, key: &str) -> i64 {
        let computed = self
            .entry_by_ref(key)
            .and_compute_with(|old| ready(Op::Put(old.map_or(1, |old| old.into_value() + 1))));
        computed.await.into_entry().expect("it was put").into_value()
    }
}

type Timer<'a> = Box<dyn Fn(&[Script]) -> Duration + 'a>;

fn timer<'a>(runtime: &'a Runtime, counters: impl Counters + 'a) -> Timer<'a> {
    Box::new(move |scripts| {
        let inputs = scripts.iter().map(|script| (counters.clone(), script)).collect();
        time_on_threads(runtime, inputs, async |(counters, script)| {
            for (key, _) in script.iter() {
                assert!(counters.add_one(key).await > 0);
            }
        })
    })
}

pub fn run(options: &Options) {
    let runtime = Runtime::new().expect("no runtime");
    let speed = Ratio { heading: "speed", of: "and_compute_with", over: "increment" };
    let mut table =
        Comparison::new(&["keys", "threads"], &["increment", "and_compute_with"], &[speed]);
    for keys in [10_000, 1_000_000] {
        let data = Dataset::new(keys, options);
        let moka =
            Cache::builder().expire_after(FromCreation).build_with_hasher(RandomState::new());
        let moka: Cache<String, i64, RandomState> = moka;
        let mut timers =
            [timer(&runtime, runtime.block_on(async { Kv::empty() })), timer(&runtime, moka)];
        for timer in &timers {
            timer(&data.fill(1));
        }
        for threads in [1, 2] {
            let scripts = data.uniform(threads, CALLS, 0);
            let calls = scripts.iter().map(Script::len).sum::<usize>() as f64;
            let sample = |timer: &mut Timer| timer(&scripts).as_nanos() as f64 / calls;
            table.row(&[&keys, &threads], interleaved_medians(options.rounds, &mut timers, sample));
        }
    }
    println!("Wall nanoseconds per increment\n\n{table}");
}
