//! Three instances read through their tiers, while writers update the source and delete its keys.
//!
//! `READ_THROUGH_OPS=100000` makes the long run.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use futures_util::future::{join, join_all};
use tokio::{task::spawn_blocking, time::sleep};
use tower_ttl::{Kv, store::Redis};

use crate::{
    instance::Instance,
    rig::{connect, eventually, turn},
    support::{Cluster, Sentinels, Server},
};

const KEYS: usize = 40;
/// How long after a delete was acknowledged a read may still give the value from before it.
const BOUND: Duration = Duration::from_secs(1);

/// One key of the source. Its value is its version.
#[derive(Default)]
struct Row {
    version: usize,
    /// When the delete that followed each version was acknowledged.
    announced: Vec<Instant>,
}

struct Run {
    kvs: Vec<Kv>,
    source: Vec<Mutex<Row>>,
    operations: AtomicUsize,
    /// Redis loses what it acknowledges on an old primary, so nothing is written during a failover.
    writing: tokio::sync::RwLock<()>,
    stopping: AtomicBool,
}

impl Run {
    fn new(stores: Vec<Redis>) -> Self {
        Self {
            kvs: stores.into_iter().map(|store| Instance::new(store).kv).collect(),
            source: (0..KEYS).map(|_| Mutex::default()).collect(),
            operations: AtomicUsize::new(0),
            writing: tokio::sync::RwLock::new(()),
            stopping: AtomicBool::new(false),
        }
    }

    async fn read(&self, kv: &Kv, key: usize) -> usize {
        let loader = || async {
            let version = self.source[key].lock().unwrap().version;
            sleep(Duration::from_millis(fastrand::u64(..4))).await;
            Ok(version.to_string())
        };
        let value = kv.get_or_load(key.to_string(), loader).await.unwrap();
        str::from_utf8(&value).unwrap().parse().unwrap()
    }

    async fn reader(&self, kv: &Kv) {
        while !self.stopping.load(SeqCst) {
            let (key, began) = (fastrand::usize(..KEYS), Instant::now());
            let version = self.read(kv, key).await;
            let replaced = self.source[key].lock().unwrap().announced.get(version).copied();
            let age = replaced.map(|replaced| began.saturating_duration_since(replaced));
            assert!(age.is_none_or(|age| age <= BOUND), "a value was {age:?} out of date");
            self.operations.fetch_add(1, SeqCst);
            sleep(Duration::from_millis(1)).await;
        }
    }

    /// Each writer has its own keys. It changes some of them seldom, so that an old value would stay.
    async fn writer(&self, index: usize) {
        while !self.stopping.load(SeqCst) {
            let writing = self.writing.read().await;
            let key = fastrand::usize(..=fastrand::usize(..KEYS / 3)) * 3 + index;
            self.source[key].lock().unwrap().version += 1;
            let delete = async || self.kvs[index].delete(key.to_string()).await.is_ok();
            eventually("the delete is acknowledged", delete).await;
            self.source[key].lock().unwrap().announced.push(Instant::now());
            self.operations.fetch_add(1, SeqCst);
            drop(writing);
            sleep(Duration::from_millis(fastrand::u64(..20))).await;
        }
    }

    /// Waits for a quarter of the operations.
    async fn go_on(&self) {
        let total = std::env::var("READ_THROUGH_OPS").map_or(4000, |ops| ops.parse().unwrap());
        let goal = self.operations.load(SeqCst) + total / 4;
        while self.operations.load(SeqCst) < goal {
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// `troubles` gives back the servers, so that they last until the end.
    async fn check<Servers>(&self, troubles: impl Future<Output = Servers>) {
        let readers = join_all(self.kvs.iter().cycle().take(12).map(|kv| self.reader(kv)));
        let writers = join_all((0..3).map(|index| self.writer(index)));
        let _servers = join(join(readers, writers), async {
            self.go_on().await;
            let servers = troubles.await;
            self.go_on().await;
            self.stopping.store(true, SeqCst);
            servers
        })
        .await;
        sleep(BOUND).await;
        for (kv, key) in self.kvs.iter().flat_map(|kv| (0..KEYS).map(move |key| (kv, key))) {
            let version = self.read(kv, key).await;
            assert_eq!(version, self.source[key].lock().unwrap().version);
        }
    }
}

fn cut_connections(server: &Server) {
    server.query::<usize>(("CLIENT", "KILL", "TYPE", "normal"));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_read_is_out_of_date_through_cut_connections_and_a_failover() {
    let _turn = turn().await;
    let servers = Sentinels::start(1);
    let store = async |_| Redis::sentinel(&servers.urls(), Sentinels::NAME).await.unwrap();
    let run = Run::new(join_all((0..3).map(store)).await);
    run.check(async {
        cut_connections(&servers.primary);
        run.go_on().await;
        let no_writes = run.writing.write().await;
        let failover = spawn_blocking(move || {
            servers.primary.replicate();
            servers.fail_over();
            servers
        });
        let servers = failover.await.unwrap();
        sleep(BOUND).await;
        drop(no_writes);
        run.go_on().await;
        cut_connections(&servers.replica);
        servers
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_read_is_out_of_date_through_cut_connections_and_slot_migrations() {
    let _turn = turn().await;
    let cluster = Cluster::start(2);
    let run = Run::new(join_all((0..3).map(|_| connect(&cluster))).await);
    run.check(async {
        cluster.primaries.iter().for_each(cut_connections);
        run.go_on().await;
        let migrations = spawn_blocking(move || {
            // These are the slots of the first eight buckets.
            for slot in (128..2048).step_by(256) {
                cluster.migrate(slot, 0, 1, || std::thread::sleep(Duration::from_millis(50)));
            }
            cluster
        });
        let cluster = migrations.await.unwrap();
        run.go_on().await;
        cluster
    })
    .await;
}
