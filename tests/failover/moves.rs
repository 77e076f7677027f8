//! Moves between keys in different slots.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use futures_util::{TryStreamExt, future::poll_immediate, stream};
use tokio::{runtime::Builder, time::sleep};
use tower_ttl::{Error, Events, Expiry, Kv, store::Redis};

use crate::{
    rig::{HOUR, connect, kv, listed, turn},
    support::Cluster,
};

/// Two keys on the first and the last of three primaries.
const FROM: &str = "a";
const TO: &str = "h";

#[derive(Clone, Copy, Debug)]
enum Kind {
    Plain,
    Idle,
    Stream(usize),
}

const KINDS: [Kind; 4] = [Kind::Plain, Kind::Idle, Kind::Stream(10), Kind::Stream(1_100_000)];

impl Kind {
    /// Stores a value of this kind under [`FROM`] alone, and gives its bytes.
    async fn store(self, kv: &Kv) -> Vec<u8> {
        let size = if let Self::Stream(size) = self { size } else { 10 };
        let bytes: Vec<u8> = (0..size).map(|at| (at % 251) as u8).collect();
        let value = Bytes::from(bytes.clone());
        kv.delete(TO).await.unwrap();
        match self {
            Self::Plain => kv.set(FROM, value).await,
            Self::Idle => kv.set(FROM, value).ttl(Expiry::Idle { idle: HOUR, max: None }).await,
            Self::Stream(_) => kv.set_stream(FROM, stream::iter([Ok::<_, Error>(value)])).await,
        }
        .unwrap();
        bytes
    }
}

async fn read(kv: &Kv, key: &str) -> Option<Vec<u8>> {
    let chunks: Vec<Bytes> = kv.stream(key).await.unwrap()?.try_collect().await.unwrap();
    Some(chunks.concat())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_move_carries_the_value_and_its_lifespan_to_another_primary() {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    let kv = kv(connect(&cluster).await, Events::on_startup());
    let stored = |node: usize| cluster.primaries[node].query::<Vec<String>>(("KEYS", "ttl:*"));
    for kind in KINDS {
        let bytes = kind.store(&kv).await;
        let deadline = kv.ttl(FROM).await.unwrap().unwrap().expires_at();
        assert_eq!([0, 2].map(|node| stored(node).len()), [1, 0]);
        kv.rename(FROM, TO).await.unwrap();
        assert_eq!([0, 2].map(|node| stored(node).len()), [0, 1]);
        assert_eq!(kv.ttl(TO).await.unwrap().unwrap().expires_at(), deadline, "{kind:?}");
        assert!(read(&kv, TO).await == Some(bytes), "{kind:?}");
        if let Kind::Idle = kind {
            let idle: u128 = cluster.primaries[2].query(("HGET", stored(2), "idle"));
            assert_eq!(idle, HOUR.as_millis());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_move_that_fails_at_any_step_keeps_the_value() {
    let _turn = turn().await;
    let (cluster, proxies) = Cluster::behind_proxies(3).await;
    let kv = kv(Redis::cluster(&[proxies[1].url()]).await.unwrap(), Events::off());
    for kind in KINDS {
        let bytes = kind.store(&kv).await;
        cluster.primaries[2].run(("CONFIG", "SET", "maxmemory", 1));
        assert!(matches!(kv.rename(FROM, TO).await, Err(Error::Full)), "{kind:?}");
        cluster.primaries[2].run(("CONFIG", "SET", "maxmemory", 0));
        assert!(read(&kv, FROM).await == Some(bytes), "{kind:?}");

        let dropped_before = proxies[2].dropped_replies();
        for (node, period) in [0, 2].into_iter().flat_map(|node| (1..6).map(move |n| (node, n))) {
            let bytes = kind.store(&kv).await;
            match period {
                1 => proxies[node].drop_next_reply(),
                _ => proxies[node].drop_one_reply_in(period),
            }
            let moved = kv.rename(FROM, TO).await;
            proxies[node].heal();
            let found = [read(&kv, FROM).await, read(&kv, TO).await];
            let case = format!("{kind:?}, reply {period} of node {node}: {moved:?}");
            assert!(found.iter().flatten().all(|found| *found == bytes), "{case}");
            let [at_source, at_target] = found.map(|found| found.is_some());
            assert_ne!(at_source, at_target, "{case}");
            let is_unknown = matches!(moved, Err(Error::OutcomeUnknown(_)));
            assert!(is_unknown || at_target == moved.is_ok(), "{case}");
        }
        assert!(proxies[2].dropped_replies() > dropped_before, "{kind:?}");
    }
}

/// Whether a move found its source.
fn moved(result: Result<(), Error>) -> bool {
    match result {
        Ok(()) => true,
        Err(Error::KeyNotFound { .. }) => false,
        Err(error) => panic!("{error}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn opposite_moves_at_once_end_as_if_one_came_first() {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    let kv = kv(connect(&cluster).await, Events::off());
    for round in 0..60 {
        kv.set(FROM, "there").await.unwrap();
        kv.set(TO, "back").await.unwrap();
        let (there, back) = tokio::join!(kv.rename(FROM, TO), kv.rename(TO, FROM));
        assert!(moved(there) && moved(back));
        let found = (kv.get(FROM).await.unwrap(), kv.get(TO).await.unwrap());
        let serial = [(Some("there".into()), None), (None, Some("back".into()))];
        assert!(serial.contains(&found), "round {round}: {found:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_a_move_and_its_rival_exactly_one_gets_the_value() {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    let mover = kv(connect(&cluster).await, Events::off());
    let other = kv(connect(&cluster).await, Events::off());
    for round in 0..144 {
        mover.clear().await.unwrap();
        KINDS[round % 3].store(&mover).await;
        let rival = async {
            // Each round trip lets the move get a step further.
            for _ in 0..round / 9 % 4 {
                other.has("elsewhere").await.unwrap();
            }
            match round / 3 % 3 {
                0 => other.take(FROM).await.unwrap().is_some(),
                1 => other.delete(FROM).await.unwrap(),
                _ => moved(other.rename(FROM, "b").await),
            }
        };
        let (result, rival_won) = tokio::join!(mover.rename(FROM, TO), rival);
        assert_ne!(moved(result), rival_won, "round {round}");
        assert_eq!(mover.has(TO).await.unwrap(), !rival_won, "round {round}");
        assert!(!mover.has(FROM).await.unwrap(), "round {round}");
    }
    for node in &cluster.primaries {
        assert!(node.query::<Vec<String>>(("KEYS", "*move:*")).is_empty());
    }
}

/// Starts a move on a runtime of its own, and ends that runtime as soon as `reached`.
fn crash_a_move(cluster: &Cluster, reached: impl Fn() -> bool) {
    Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let kv = kv(connect(cluster).await, Events::off());
        // A first call runs in a task of its own. Later ones take a step only when polled.
        kv.has(FROM).await.unwrap();
        let mut rename = Box::pin(kv.rename(FROM, TO).into_future());
        while !reached() {
            assert!(poll_immediate(&mut rename).await.is_none(), "the move has ended");
            await_step().await;
        }
        // A crash runs no destructor.
        std::mem::forget(rename);
    });
}

/// Lets the commands that a move has queued reach the servers.
async fn await_step() {
    sleep(Duration::from_millis(20)).await;
}

/// How many keys on the primary at `node` match `pattern`.
fn count(cluster: &Cluster, node: usize, pattern: &str) -> usize {
    cluster.primaries[node].query::<Vec<String>>(("KEYS", pattern)).len()
}

fn source_is_marked(cluster: &Cluster) -> bool {
    let source = &cluster.primaries[0];
    let key: [String; 1] = source.query(("KEYS", "ttl:*"));
    source.query::<String>(("TYPE", &key)) == "hash" && source.query(("HEXISTS", &key, "move"))
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_crash_midway_the_value_is_under_exactly_one_key() {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    let kv = kv(connect(&cluster).await, Events::off());
    // With the scripts cached, each step of a move is one command.
    kv.set(FROM, "").await.unwrap();
    kv.rename(FROM, TO).await.unwrap();
    for (kind, read_first) in KINDS.into_iter().zip([false, true, false, true]) {
        for target_written in [false, true] {
            let bytes = kind.store(&kv).await;
            let reached = || match target_written {
                true => count(&cluster, 2, "ttl:*") == 1,
                false => source_is_marked(&cluster),
            };
            std::thread::scope(|scope| scope.spawn(|| crash_a_move(&cluster, reached)).join())
                .unwrap();
            let (holder, other) = if target_written { (TO, FROM) } else { (FROM, TO) };
            if read_first {
                assert_eq!(listed(&kv, "").await, [holder.to_owned()].into());
                assert!(read(&kv, holder).await.as_ref() == Some(&bytes), "{kind:?}");
            }
            assert!(kv.take(other).await.unwrap().is_none(), "{kind:?}");
            assert!(kv.take(holder).await.unwrap().unwrap() == bytes, "{kind:?}");
        }
    }
}

#[tokio::test]
async fn a_write_to_the_source_during_a_move_stays_even_with_the_same_bytes() {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    let kv = kv(connect(&cluster).await, Events::off());
    kv.set(FROM, "same").await.unwrap();
    let mut rename = pin!(kv.rename(FROM, TO).into_future());
    while !source_is_marked(&cluster) {
        assert!(poll_immediate(&mut rename).await.is_none());
        await_step().await;
    }
    kv.set(FROM, "same").await.unwrap();
    rename.await.unwrap();
    assert!(kv.has(FROM).await.unwrap() && kv.has(TO).await.unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_value_near_its_cap_is_still_renewed_after_a_move() {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    let kv = kv(connect(&cluster).await, Events::off());
    let max = HOUR + Duration::from_millis(20);
    kv.set(FROM, "x").ttl(Expiry::Idle { idle: HOUR, max: Some(max) }).await.unwrap();
    sleep(Duration::from_millis(30)).await;
    kv.rename(FROM, TO).await.unwrap();
    let key: [String; 1] = cluster.primaries[2].query(("KEYS", "ttl:*"));
    assert_eq!(cluster.primaries[2].query::<u128>(("HGET", &key, "idle")), HOUR.as_millis());
}
