#[path = "../support/eventually.rs"]
mod waiting;

use std::time::Duration;

use bytes::Bytes;
use futures_core::Stream;
use futures_util::{TryStreamExt, stream};
use tower::Layer;
use tower_ttl::{
    Error, Expiry, Kv, TtlLayer,
    store::{Redis, RedisBuilder},
};

pub(crate) use self::waiting::eventually;
use crate::support::Server;

pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const IDLE: Expiry = Expiry::Idle { idle: MINUTE, max: None };
/// More than any test takes between a write and its check, on a busy machine.
const SLACK: Duration = Duration::from_secs(20);

/// A server, and an instance on it with the default settings.
pub(crate) async fn start() -> (Server, Kv) {
    let server = Server::start(&[]);
    let kv = connect(&server.url()).await;
    (server, kv)
}

/// An instance whose default TTL is an hour.
pub(crate) async fn connect(url: &str) -> Kv {
    connect_with(Redis::builder(), url).await
}

pub(crate) async fn connect_with(builder: RedisBuilder, url: &str) -> Kv {
    Kv::new(TtlLayer::new(HOUR).layer(builder.connect(url).await.unwrap()))
}

/// Every key on the server, in order.
pub(crate) fn stored_keys(server: &Server) -> Vec<String> {
    let mut keys: Vec<String> = server.query(("KEYS", "*"));
    keys.sort();
    keys
}

pub(crate) async fn listed_keys(kv: &Kv, prefix: &str) -> Vec<String> {
    let keys =
        kv.keys(prefix).await.unwrap().map_ok(|key| String::from_utf8(key.to_vec()).unwrap());
    let mut keys: Vec<String> = keys.try_collect().await.unwrap();
    keys.sort();
    keys
}

pub(crate) async fn tagged_keys(kv: &Kv, tag: &str) -> Vec<String> {
    let keys = kv.tagged(tag).await.unwrap().map_ok(|key| key.to_string());
    let mut keys: Vec<String> = keys.try_collect().await.unwrap();
    keys.sort();
    keys
}

/// How often the server has run `command`, in scripts too.
pub(crate) fn calls(server: &Server, command: &str) -> usize {
    let stats: String = server.query(("INFO", "commandstats"));
    let count = stats.split_once(&format!("cmdstat_{command}:calls="));
    count.map_or(0, |(_, rest)| rest.split(',').next().unwrap().parse().unwrap())
}

/// The time that the server gives a key which has an expiry.
#[track_caller]
pub(crate) fn pttl(server: &Server, key: &str) -> Option<Duration> {
    u64::try_from(server.query::<i64>(("PTTL", key))).ok().map(Duration::from_millis)
}

pub(crate) async fn left(kv: &Kv, key: &str) -> Option<Duration> {
    kv.ttl(key).await.unwrap().expect("the key is missing").left()
}

#[track_caller]
pub(crate) fn assert_about(left: Option<Duration>, due: Duration) {
    assert!(left.is_some_and(|left| left <= due && left + SLACK > due), "{left:?} for {due:?}");
}

/// A body of `mebibytes` parts, all of whose bytes are `byte`.
pub(crate) fn body(byte: u8, mebibytes: usize) -> impl Stream<Item = Result<Bytes, Error>> {
    stream::iter(vec![Ok(Bytes::from(vec![byte; 1 << 20])); mebibytes])
}
