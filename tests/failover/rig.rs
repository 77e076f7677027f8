#[path = "../support/eventually.rs"]
mod waiting;

use std::{cell::Cell, collections::BTreeSet, time::Duration};

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::{
    sync::{Mutex, MutexGuard},
    time::timeout,
};
use tower::Layer;
use tower_ttl::{
    Error, Events, Kv, TtlLayer,
    store::{Redis, RedisBuilder},
    testing::conformance::Suite,
};

pub(crate) use self::waiting::eventually;
use crate::support::Cluster;

pub(crate) const HOUR: Duration = Duration::from_secs(3600);
/// How long anything may take once the servers have settled.
pub(crate) const PATIENCE: Duration = Duration::from_secs(15);

/// The tests take turns, as servers that starve each other fail over unasked.
pub(crate) async fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::const_new(());
    TURN.lock().await
}

pub(crate) fn kv(store: Redis, events: Events) -> Kv {
    Kv::new(TtlLayer::new(HOUR).events(events).layer(store))
}

/// Connects through the first node alone.
pub(crate) async fn connect(cluster: &Cluster) -> Redis {
    Redis::cluster(&cluster.urls()[..1]).await.unwrap()
}

pub(crate) fn names(prefix: &str, count: usize) -> BTreeSet<String> {
    (0..count).map(|number| format!("{prefix}{number}")).collect()
}

/// Stores each key with its own name as the value.
pub(crate) async fn fill(kv: &Kv, keys: &BTreeSet<String>, ttl: Duration) {
    let set = async |key: &String| kv.set(key.as_str(), key.clone()).ttl(ttl).await;
    stream::iter(keys).map(Ok).try_for_each_concurrent(200, set).await.unwrap();
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.into()).unwrap()
}

pub(crate) async fn listed(kv: &Kv, prefix: &str) -> BTreeSet<String> {
    kv.keys(prefix).await.unwrap().map_ok(|key| text(&key)).try_collect().await.unwrap()
}

pub(crate) async fn next<T>(items: &mut (impl Stream<Item = Result<T, Error>> + Unpin)) -> T {
    timeout(PATIENCE, items.next()).await.expect("nothing came").unwrap().unwrap()
}

/// Runs the conformance suite, with a prefix for each case.
pub(crate) async fn conform(connect: impl AsyncFn(RedisBuilder) -> Result<Redis, Error>) {
    let count = Cell::new(0);
    let builder = || Redis::builder().prefix(format!("case{}:", count.replace(count.get() + 1)));
    Suite::new(async |_| connect(builder()).await.unwrap()).real_time().run().await;
}
