use std::{
    sync::Barrier,
    thread,
    time::{Duration, Instant},
};

use tokio::runtime::Runtime;

/// Runs `work` on each input at once, and gives the time from the first start to the last finish.
///
/// Each input gets a thread inside `runtime`. As tasks, two of them might share one worker.
pub fn time_on_threads<T: Send>(
    runtime: &Runtime,
    inputs: Vec<T>,
    work: impl AsyncFn(&mut T) + Sync,
) -> Duration {
    let barrier = Barrier::new(inputs.len());
    let timed = |mut input: T| {
        barrier.wait();
        let start = Instant::now();
        allocation_counter::opt_out(|| runtime.block_on(work(&mut input)));
        (start, Instant::now())
    };
    let (start, end) = thread::scope(|scope| {
        let threads: Vec<_> =
            inputs.into_iter().map(|input| scope.spawn(|| timed(input))).collect();
        let spans = threads.into_iter().map(|thread| thread.join().expect("a timed thread failed"));
        spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).expect("at least one thread")
    });
    end - start
}
