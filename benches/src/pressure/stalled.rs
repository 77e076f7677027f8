//! The memory that callers who give up leave behind, while a server takes no writes.

use std::{
    thread,
    time::{Duration, Instant},
};

use futures_util::future::{join, join_all};
use memory_stats::memory_stats;
use tokio::time::{sleep, timeout};
use tower_ttl::{Events, Kv};

use super::{
    runtime,
    subject::{Place, Subject},
};
use crate::harness::Comparison;

const PATIENCE: Duration = Duration::from_millis(100);
const VALUE_LEN: usize = 64 << 10;

pub(super) fn run(stores: &[&str], length: Duration) {
    let mut table = Comparison::new(&["store", "callers"], &["writes", "most memory, MiB"], &[]);
    // Every case counts from here, so that none gains by memory that an earlier one has freed.
    let before = resident();
    for callers in [100, 1000] {
        for store in stores.iter().filter(|store| ["Redis", "Postgres"].contains(store)) {
            let runtime = runtime(2);
            let subject = runtime.block_on(Subject::new(store, Events::off()));
            runtime.block_on(subject.kv.set("first", "x")).unwrap();
            let (writes, most) = thread::scope(|scope| {
                match &subject.place {
                    Place::Redis(server) => server.freeze(),
                    Place::Postgres(server) => drop(scope.spawn(move || {
                        server.query(&format!(
                            "BEGIN; LOCK tower_ttl.ttl_entries IN EXCLUSIVE MODE; SELECT pg_sleep({})",
                            length.as_secs()
                        ))
                    })),
                    Place::Memory(_) | Place::Disk { .. } => unreachable!("it has no server"),
                }
                runtime.block_on(case(&subject.kv, callers, Instant::now() + length))
            });
            let mebibytes = most.saturating_sub(before) as f64 / f64::from(1 << 20);
            table.row(&[store, &callers], vec![writes as f64, mebibytes]);
        }
    }
    println!(
        "A stalled server, and callers who give up on {VALUE_LEN} bytes after {PATIENCE:?}. The memory \
         includes the values that they hold.\n\n{table}"
    );
}

/// Gives how many writes were tried, and the most resident memory.
async fn case(kv: &Kv, callers: usize, end: Instant) -> (usize, usize) {
    let write = async |caller: usize| {
        let mut count = 0;
        while Instant::now() < end {
            let set = kv.set(format!("{caller}/{count}"), vec![7; VALUE_LEN]);
            let _ = join(timeout(PATIENCE, set), sleep(PATIENCE)).await;
            count += 1;
        }
        count
    };
    let watch = async {
        let mut most = 0;
        while Instant::now() < end {
            sleep(PATIENCE / 2).await;
            most = most.max(resident());
        }
        most
    };
    let (counts, most) = join(join_all((0..callers).map(write)), watch).await;
    (counts.into_iter().sum(), most)
}

fn resident() -> usize {
    memory_stats().expect("no figure for memory").physical_mem
}
