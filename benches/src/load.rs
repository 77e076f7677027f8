//! Hits of `get_or_load`, beside moka's `get_with` and amalgam-cache's `get_or_set`.

use std::{convert::Infallible, future::pending, time::Duration};

use bytes::Bytes;
use tokio::runtime::Runtime;
use tower_ttl::Kv;

use crate::{
    harness::{Comparison, Dataset, Options, Ratio, Script, interleaved_medians, time_on_threads},
    memory::contenders::{Amalgam, Contender, Moka},
};

const CALLS: usize = 400_000;
const TTL: Duration = Duration::from_secs(3600);

/// How many other keys are loading meanwhile, in the rows that have any.
const LOADING: usize = 100;

/// The timed calls offer no value, so a miss fails their check.
trait ReadThrough: Contender + Sync {
    /// Its loader gives `loaded`, and never ends if that is `None`.
    fn read(&self, key: &str, loaded: Option<Bytes>) -> impl Future<Output = Bytes> + Send;
}

async fn load(loaded: Option<Bytes>) -> Bytes {
    match loaded {
        Some(value) => value,
        None => pending().await,
    }
}

impl ReadThrough for Kv {
    async fn read(&self, key: &str, loaded: Option<Bytes>) -> Bytes {
        let hit = self.get_or_load(key, || async { Ok(load(loaded).await) });
        hit.ttl(TTL).await.expect("a read failed")
    }
}

impl ReadThrough for Moka {
    async fn read(&self, key: &str, loaded: Option<Bytes>) -> Bytes {
        // `get_with` takes an owned key, so a hit pays for a copy.
        self.get_with(key.into(), async { (TTL, load(loaded).await) }).await.1
    }
}

impl ReadThrough for Amalgam {
    async fn read(&self, key: &str, loaded: Option<Bytes>) -> Bytes {
        let hit = self.get_or_set(key, |_| async { Ok::<_, Infallible>(load(loaded).await) });
        hit.options(|options| options.with_duration(TTL)).await.expect("a read failed")
    }
}

type Timer<'a> = Box<dyn Fn(&[Script]) -> Duration + 'a>;

fn filled<'a, C: ReadThrough>(runtime: &'a Runtime, data: &Dataset, loading: usize) -> Timer<'a> {
    let cache = runtime.block_on(async {
        let mut cache = C::empty();
        for (key, step) in data.fill(1)[0].iter() {
            cache.read(key, Some(step.value.clone())).await;
        }
        for (number, cache) in (0..loading).map(|number| (number, cache.clone())) {
            tokio::spawn(async move { cache.read(&format!("loading:{number}"), None).await });
        }
        cache.settle().await;
        cache
    });
    Box::new(move |scripts| {
        let inputs = scripts.iter().map(|script| (cache.clone(), script)).collect();
        time_on_threads(runtime, inputs, async |(cache, script)| {
            for (key, step) in script.iter() {
                step.verify(Some(cache.read(key, Some(Bytes::new())).await));
            }
        })
    })
}

pub fn run(options: &Options) {
    let runtime = Runtime::new().expect("no runtime");
    let ratios = [
        Ratio { heading: "vs moka", of: Moka::NAME, over: Kv::NAME },
        Ratio { heading: "vs amalgam", of: Amalgam::NAME, over: Kv::NAME },
    ];
    let names = [Kv::NAME, Moka::NAME, Amalgam::NAME];
    let mut table = Comparison::new(&["keys", "loading", "threads"], &names, &ratios);
    for (keys, loading) in [(10_000, 0), (10_000, LOADING), (1_000_000, 0)] {
        let data = Dataset::new(keys, options);
        let fills = [filled::<Kv>, filled::<Moka>, filled::<Amalgam>];
        let mut timers = fills.map(|filled| filled(&runtime, &data, loading));
        for threads in [1, 2] {
            let scripts = data.uniform(threads, CALLS, 0);
            let calls = scripts.iter().map(Script::len).sum::<usize>() as f64;
            let sample = |timer: &mut Timer| timer(&scripts).as_nanos() as f64 / calls;
            let figures = interleaved_medians(options.rounds, &mut timers, sample);
            table.row(&[&keys, &loading, &threads], figures);
        }
    }
    println!("Wall nanoseconds per hit\n\n{table}");
}
