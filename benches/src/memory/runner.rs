//! Plays scripts on a contender. Its type is hidden around a whole script, never around a call.

use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::{Builder, Runtime};

use super::contenders::Contender;
use crate::harness::{Script, time_on_threads};

pub trait Runner {
    /// Starts again with an empty cache.
    fn reset(&mut self, runtime: &Runtime);

    /// Plays each script on a thread of its own.
    fn time(&self, runtime: &Runtime, scripts: &[Script]) -> Duration;

    /// The heap bytes of an entry with its key and without its payload, and the allocations of a get.
    /// `gets` reads each key once.
    fn footprint(&self, fill: &Script, gets: &Script) -> [f64; 2];
}

pub fn runner<C: Contender>() -> (&'static str, Box<dyn Runner>) {
    (C::NAME, Box::new(Slot::<C>(None)))
}

struct Slot<C>(Option<C>);

impl<C: Contender> Runner for Slot<C> {
    fn reset(&mut self, runtime: &Runtime) {
        self.0 = None;
        self.0 = Some(runtime.block_on(open()));
    }

    fn time(&self, runtime: &Runtime, scripts: &[Script]) -> Duration {
        let cache = self.0.as_ref().expect("a reset comes first");
        let inputs = scripts.iter().map(|script| (cache.clone(), script)).collect();
        time_on_threads(runtime, inputs, async |(cache, script)| play(cache, script).await)
    }

    fn footprint(&self, fill: &Script, gets: &Script) -> [f64; 2] {
        // Allocations are counted per thread, so background tasks must run on this one.
        let runtime = Builder::new_current_thread().enable_time().build().expect("no runtime");
        let mut cache = None;
        let filled = allocation_counter::measure(|| {
            cache = Some(runtime.block_on(async {
                let mut cache = open::<C>().await;
                // Each cache gets payloads of its own, so that one which copies them pays no more.
                for (key, step) in fill.iter() {
                    let ttl = step.write.expect("a fill only writes");
                    cache.set(key, Bytes::copy_from_slice(&step.value), ttl).await;
                }
                cache.settle().await;
                cache
            }));
        });
        let mut cache = cache.expect("it was just filled");
        let read = allocation_counter::measure(|| runtime.block_on(play(&mut cache, gets)));
        let payloads: usize = fill.iter().map(|(_, step)| step.value.len()).sum();
        // moka frees its outgrown tables during later calls, so what the reads free counts.
        let bytes = filled.bytes_current + read.bytes_current - payloads as i64;
        [bytes as f64 / fill.len() as f64, read.count_total as f64 / gets.len() as f64]
    }
}

/// An empty cache that has done any work of its first call.
async fn open<C: Contender>() -> C {
    let mut cache = C::empty();
    assert_eq!(cache.get("absent").await, None);
    cache
}

async fn play(cache: &mut impl Contender, script: &Script) {
    for (key, step) in script.iter() {
        match step.write {
            Some(ttl) => cache.set(key, step.value.clone(), ttl).await,
            None => step.verify(cache.get(key).await),
        }
    }
    cache.settle().await;
}
