//! Moves between keys in different slots.

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use tower_ttl::{Error, Events, Expiry, Kv, store::Redis};

use crate::{
    rig::{HOUR, connect, kv, turn},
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

        let mut failures = 0;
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
            assert!(found.iter().any(Option::is_some), "{case}");
            assert!(found.iter().flatten().all(|found| *found == bytes), "{case}");
            assert!(moved.is_err() || found[0].is_none(), "{case}");
            failures += usize::from(moved.is_err());
        }
        assert!(failures > 0, "{kind:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn opposite_moves_at_once_never_lose_the_value() {
    let _turn = turn().await;
    let cluster = Cluster::start(3);
    let kv = kv(connect(&cluster).await, Events::off());
    for round in 0..300 {
        kv.set(FROM, "x").await.unwrap();
        match round % 2 {
            0 => kv.set(TO, "x").await.unwrap(),
            _ => _ = kv.delete(TO).await.unwrap(),
        }
        let (there, back) = tokio::join!(kv.rename(FROM, TO), kv.rename(TO, FROM));
        for moved in [there, back] {
            assert!(matches!(moved, Ok(()) | Err(Error::KeyNotFound { .. })), "{moved:?}");
        }
        assert!(kv.has(FROM).await.unwrap() || kv.has(TO).await.unwrap(), "round {round}");
    }
}
