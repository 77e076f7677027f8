//! Hits of `get_or_load`, beside moka's `get_with`.

use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::Runtime;
use tower_ttl::Kv;

use crate::{
    harness::{Comparison, Dataset, Options, Ratio, Script, interleaved_medians, time_on_threads},
    memory::contenders::{Contender, Moka},
};

const CALLS: usize = 400_000;
const TTL: Duration = Duration::from_secs(3600);

/// Its loader gives `loaded`. The timed calls offer nothing, so a miss fails their check.
trait ReadThrough: Contender {
    async fn read(&self, key: &str, loaded: impl FnOnce() -> Bytes + Send) -> Bytes;
}

impl ReadThrough for Kv {
    async fn read(&self, key: &str, loaded: impl FnOnce() -> Bytes + Send) -> Bytes {
        self.get_or_load(key, || async { Ok(loaded()) }).ttl(TTL).await.expect("a read failed")
    }
}

impl ReadThrough for Moka {
    async fn read(&self, key: &str, loaded: impl FnOnce() -> Bytes + Send) -> Bytes {
        // `get_with` takes an owned key, so a hit pays for a copy.
        self.get_with(key.into(), async { (TTL, loaded()) }).await.1
    }
}

type Timer<'a> = Box<dyn Fn(&[Script]) -> Duration + 'a>;

fn filled<'a, C: ReadThrough>(runtime: &'a Runtime, data: &Dataset) -> Timer<'a> {
    let cache = runtime.block_on(async {
        let mut cache = C::empty();
        for (key, step) in data.fill(1)[0].iter() {
            cache.read(key, || step.value.clone()).await;
        }
        cache.settle().await;
        cache
    });
    Box::new(move |scripts| {
        let inputs = scripts.iter().map(|script| (cache.clone(), script)).collect();
        time_on_threads(runtime, inputs, async |(cache, script)| {
            for (key, step) in script.iter() {
                step.verify(Some(cache.read(key, Bytes::new).await));
            }
        })
    })
}

pub fn run(options: &Options) {
    let runtime = Runtime::new().expect("no runtime");
    let speed = Ratio { heading: "speed", of: "get_with", over: "get_or_load" };
    let mut table = Comparison::new(&["keys", "threads"], &["get_or_load", "get_with"], &[speed]);
    for keys in [10_000, 1_000_000] {
        let data = Dataset::new(keys, options);
        let mut timers = [filled::<Kv>(&runtime, &data), filled::<Moka>(&runtime, &data)];
        for threads in [1, 2] {
            let scripts = data.uniform(threads, CALLS, 0);
            let calls = scripts.iter().map(Script::len).sum::<usize>() as f64;
            let sample = |timer: &mut Timer| timer(&scripts).as_nanos() as f64 / calls;
            table.row(&[&keys, &threads], interleaved_medians(options.rounds, &mut timers, sample));
        }
    }
    println!("Wall nanoseconds per hit\n\n{table}");
}
