//! A writing process is killed at random moments. `DISK_KILLS=200` sets how often.

use std::{path::Path, thread, time::Duration};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    future::{join, join_all},
};
use tower_ttl::Kv;

use crate::{
    child::{self, Child},
    eventually::eventually,
    rig::{Rig, SECOND, body, indexed, left, noise, open_at, repeats, stored},
};

const WRITERS: u64 = 8;
/// Each writer goes round so many keys of its own.
const SLOTS: u64 = 5;

const HOLDERS: [&str; 2] = ["token/a", "token/b"];

/// A writer's nth write. Its key, bytes and TTL all follow from the two numbers.
#[derive(Clone, Copy, Debug)]
struct Write {
    writer: u64,
    number: u64,
}

impl Write {
    fn key(self) -> String {
        format!("{}/{}", self.writer, self.number % SLOTS)
    }

    fn value(self) -> Bytes {
        let seed = self.number * WRITERS + self.writer;
        let len = 1 << fastrand::Rng::with_seed(seed).u32(..21);
        [&self.number.to_be_bytes()[..], &noise(seed, len)].concat().into()
    }

    fn ttl(self) -> Duration {
        SECOND + Duration::from_millis(self.number)
    }

    fn is_stream(self) -> bool {
        (self.writer + self.number).is_multiple_of(3)
    }

    fn has_a_file(self) -> bool {
        self.is_stream() || self.value().len() > 512 << 10
    }

    async fn make(self, kv: &Kv) {
        if self.is_stream() {
            kv.set_stream(self.key(), body(self.value())).ttl(self.ttl()).await.unwrap();
        } else {
            kv.set(self.key(), self.value()).ttl(self.ttl()).await.unwrap();
        }
    }
}

/// The writes of `writer` that are stored, oldest first. Each must be whole, with its deadline.
async fn found(kv: &Kv, writer: u64) -> Vec<Write> {
    let mut writes = Vec::new();
    for slot in 0..SLOTS {
        let key = Write { writer, number: slot }.key();
        if let Some(value) = kv.get(&key).await.unwrap() {
            let write = Write { writer, number: u64::from_be_bytes(*value.first_chunk().unwrap()) };
            assert!(value == write.value() && key == write.key(), "{write:?} is torn");
            assert_eq!(left(kv, &key).await, Some(write.ttl()), "{write:?} lost its deadline");
            writes.push(write);
        }
    }
    writes.sort_by_key(|write| write.number);
    writes
}

fn count_made(stored: &[Write]) -> u64 {
    stored.last().map_or(0, |write| write.number + 1)
}

async fn holders(kv: &Kv) -> usize {
    kv.keys("token/").await.unwrap().count().await
}

/// Renames one entry back and forth.
async fn pass_the_token(kv: &Kv) {
    let [mut from, mut to] = HOLDERS;
    if !kv.has(from).await.unwrap() {
        (from, to) = (to, from);
    }
    loop {
        kv.rename(from, to).await.unwrap();
        (from, to) = (to, from);
    }
}

async fn write_until_killed(dir: &Path) {
    child::say("started");
    let kv = &open_at(dir).await;
    if holders(kv).await == 0 {
        kv.set(HOLDERS[0], "token").await.unwrap();
    }
    let write = |writer| async move {
        for number in count_made(&found(kv, writer).await)..u64::MAX {
            Write { writer, number }.make(kv).await;
            child::say(format!("{writer} {number}"));
        }
    };
    join(join_all((0..WRITERS).map(write)), pass_the_token(kv)).await;
}

#[tokio::test]
async fn a_kill_loses_no_acknowledged_write_and_tears_none() {
    if let Some(dir) = child::folder() {
        return write_until_killed(&dir).await;
    }
    let kills = repeats("DISK_KILLS", 6);
    let (rig, mut rng) = (Rig::new(), fastrand::Rng::with_seed(1));
    let mut acknowledged = [0; WRITERS as usize];
    for kill in 0..kills {
        let (child, mut lines) = Child::start(rig.dir.path());
        // Some kills fall while the store is being created or opened.
        let writes = if kill % 5 == 0 { 0 } else { rng.usize(1..100) };
        let mut heard: Vec<String> = lines.by_ref().take(1 + writes).collect();
        assert_eq!(heard.len(), 1 + writes, "the child ended by itself");
        thread::sleep(Duration::from_micros(rng.u64(..10_000)));
        child.kill();
        heard.extend(lines);
        for (writer, number) in heard.iter().filter_map(|line| line.split_once(' ')) {
            acknowledged[writer.parse::<usize>().unwrap()] = number.parse::<u64>().unwrap() + 1;
        }
        check(&rig, &mut acknowledged).await;
    }
    println!("{kills} kills, {} writes", acknowledged.iter().sum::<u64>());
}

async fn check(rig: &Rig, acknowledged: &mut [u64]) {
    let disk = rig.disk().await;
    let kv = rig.over(&disk);
    let mut streams = 0;
    for (writer, acknowledged) in (0..).zip(acknowledged) {
        let writes = found(&kv, writer).await;
        let made = count_made(&writes);
        assert!([*acknowledged, *acknowledged + 1].contains(&made), "{made} of {acknowledged}");
        let latest = made.saturating_sub(SLOTS)..made;
        assert!(writes.iter().map(|write| write.number).eq(latest), "a gap in {writes:?}");
        streams += writes.iter().filter(|write| write.has_a_file()).count();
        *acknowledged = made;
    }
    // The token is stored before any other write.
    let tokens = holders(&kv).await;
    assert!(tokens == 1 || (tokens == 0 && stored(&disk).await == 0), "{tokens} tokens");
    assert_eq!(indexed(&disk).await, stored(&disk).await);
    eventually("the debris was removed", async || rig.stream_files().len() == streams).await;
    kv.close().await.unwrap();
}
