//! Durable writes and gets, beside the redb store of `cached` and SQLite.

use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::contenders::{CACHED, Contender, DEFAULT_CACHE, OURS, SQLITE};
use crate::harness::{Comparison, Dataset, Options, Ratio, interleaved_medians};

const TASKS: [usize; 2] = [1, 64];

/// A set of keys, and the work to do on it.
struct Case {
    keys: usize,
    cache: usize,
    write_percent: u8,
    steps: fn(usize) -> usize,
}

pub fn writes(runtime: &Runtime, options: &Options) {
    let steps = |tasks| 200 + tasks * 40;
    let case = Case { keys: 10_000, cache: DEFAULT_CACHE, write_percent: 100, steps };
    println!("Durable writes, thousands per second\n\n{}", compare(runtime, options, &[case]));
}

pub fn gets(runtime: &Runtime, options: &Options) {
    let case = |(keys, cache)| Case { keys, cache, write_percent: 0, steps: |_| 30_000 };
    let cases = [(10_000, DEFAULT_CACHE), (200_000, 8 << 20)].map(case);
    println!("Gets, thousands per second\n\n{}", compare(runtime, options, &cases));
}

fn compare(runtime: &Runtime, options: &Options, cases: &[Case]) -> Comparison {
    let names: Vec<_> =
        [OURS, CACHED, SQLITE].into_iter().filter(|name| options.includes(name)).collect();
    let ratios = [
        Ratio { heading: "vs cached", of: OURS, over: CACHED },
        Ratio { heading: "vs SQLite", of: OURS, over: SQLITE },
    ];
    let mut table = Comparison::new(&["keys", "our cache, MiB", "tasks"], &names, &ratios);
    for case in cases {
        let (dir, data) = (TempDir::new().expect("a folder"), Dataset::new(case.keys, options));
        let open = |name: &&str| {
            runtime.block_on(Contender::holding(name, &dir.path().join(name), &data, case.cache))
        };
        let mut contenders: Vec<_> = names.iter().map(open).collect();
        if case.write_percent == 0 {
            // Every key is read once, so that the caches are as full as they will get.
            for contender in &contenders {
                runtime.block_on(contender.play(data.read_all(64)));
            }
        }
        for tasks in TASKS {
            // Each round has keys of its own, or a cache would have to hold only one round's.
            let steps = (case.steps)(tasks);
            let all =
                || data.uniform(tasks * options.rounds, steps * options.rounds, case.write_percent);
            let mut players: Vec<_> = contenders.iter_mut().map(|each| (each, all())).collect();
            let speeds = interleaved_medians(options.rounds, &mut players, |(each, scripts)| {
                runtime.block_on(each.play(scripts.drain(..tasks).collect()))
            });
            table.row(&[&case.keys, &(case.cache >> 20), &tasks], speeds);
        }
        contenders.into_iter().for_each(|each| runtime.block_on(each.close()));
    }
    table
}
