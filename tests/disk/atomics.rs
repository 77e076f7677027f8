//! A process that writes with `atomic` is killed at random moments. `DISK_KILLS=200` sets how often.

use std::{path::Path, thread, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, future::join_all};
use tower_ttl::Kv;

use crate::{
    child::{self, Child},
    rig::{Rig, noise, open_at, repeats, tagged},
};

const WRITERS: usize = 4;
/// The sizes of the values of one `atomic`. The last is kept in a file of its own.
const SIZES: [usize; 4] = [10, 3000, 100_000, 600_000];

fn value(round: u64, len: usize) -> Bytes {
    [&round.to_be_bytes()[..], &noise(round, len)].concat().into()
}

/// Each round overwrites one set of keys, and moves a token to a new key.
async fn write_round(kv: &Kv, writer: usize, round: u64) {
    let tag = format!("{writer}/{round}");
    let sets = SIZES.map(|len| kv.set(format!("{writer}/{len}"), value(round, len)).tag(&tag));
    let done = kv
        .atomic()
        .with_all(sets)
        .with(kv.delete(format!("token/{writer}/{}", round - 1)))
        .with(kv.set(format!("token/{writer}/{round}"), "x").if_absent());
    assert!(done.await.unwrap());
}

/// The round that is stored, which must be whole. Zero if there is none yet.
async fn whole_round(kv: &Kv, writer: usize) -> u64 {
    let found = kv.get_many(SIZES.map(|len| format!("{writer}/{len}"))).await.unwrap();
    let round = found[0].as_ref().map(|value| u64::from_be_bytes(*value.first_chunk().unwrap()));
    assert!(found == SIZES.map(|len| round.map(|round| value(round, len))), "{round:?} is torn");
    let tokens = kv.keys(format!("token/{writer}/")).await.unwrap();
    let tokens: Vec<_> = tokens.map(|key| key.unwrap().to_string()).collect().await;
    assert_eq!(tokens, Vec::from_iter(round.map(|round| format!("token/{writer}/{round}"))));
    round.unwrap_or(0)
}

async fn write_until_killed(dir: &Path) {
    let kv = &open_at(dir).await;
    let write = |writer| async move {
        for round in whole_round(kv, writer).await + 1..u64::MAX {
            write_round(kv, writer, round).await;
            child::say(format!("{writer} {round}"));
        }
    };
    join_all((0..WRITERS).map(write)).await;
}

#[tokio::test]
async fn a_kill_never_leaves_half_an_atomic() {
    if let Some(dir) = child::folder() {
        return write_until_killed(&dir).await;
    }
    let (rig, mut rng) = (Rig::new(), fastrand::Rng::with_seed(1));
    let mut acknowledged = [0; WRITERS];
    for _ in 0..repeats("DISK_KILLS", 6) {
        let (child, mut lines) = Child::start(rig.dir.path());
        let mut heard: Vec<String> = lines.by_ref().take(rng.usize(1..12)).collect();
        thread::sleep(Duration::from_micros(rng.u64(..10_000)));
        child.kill();
        heard.extend(lines);
        for (writer, round) in heard.iter().filter_map(|line| line.split_once(' ')) {
            acknowledged[writer.parse::<usize>().unwrap()] = round.parse().unwrap();
        }

        let disk = rig.disk().await;
        let kv = rig.over(&disk);
        for (writer, acknowledged) in acknowledged.iter_mut().enumerate() {
            let round = whole_round(&kv, writer).await;
            assert!([*acknowledged, *acknowledged + 1].contains(&round));
            *acknowledged = round;
            for each in round.saturating_sub(1).max(1)..=round + 1 {
                let rows = tagged(&disk, &format!("{writer}/{each}")).await.len();
                assert_eq!(rows, if each == round { SIZES.len() } else { 0 });
            }
        }
        kv.close().await.unwrap();
    }
}
