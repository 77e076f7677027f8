//! `Postgres`: sessions beside tower-sessions' SQLx store, and the size of the tables under churn.
//! The server has its default durability.

use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;
use tokio::{
    runtime::{Builder, Runtime},
    time::{MissedTickBehavior, interval, sleep},
};
use tower::Layer;
use tower_sessions_core::{
    SessionStore,
    session::{Id, Record},
};
use tower_sessions_sqlx_store::{PostgresStore, sqlx::postgres::PgPoolOptions};
use tower_ttl::{Events, Expiry, Kv, TtlLayer, store::Postgres, web::KvSessionStore};

use crate::{
    clusters::Server,
    harness::{self, Comparison, Ratio, interleaved_medians},
    sessions::play,
};

const SESSIONS: usize = 2048;
/// A lone caller's saves each wait for the disk, so it makes fewer calls.
const LONE_CALLS: usize = 256;
const HOUR: Duration = Duration::from_secs(3600);
/// The peer's pool has SQLx's default of 10 connections, or one for each caller.
const NAMES: [&str; 3] = ["ours", "peer", "peer, 64"];
const CHURN_WRITES_PER_TICK: usize = 100;
const CHURN_TICK: Duration = Duration::from_millis(100);

pub fn run(common: &harness::Options) {
    let server = Server::start(&[]);
    // One thread, which leaves a core for the server.
    let runtime = Builder::new_current_thread().enable_all().build().expect("no runtime");
    if common.includes("sessions") {
        sessions(&runtime, &server, common);
    }
    if common.includes("churn") {
        runtime.block_on(churn(&server, common));
    }
}

async fn stores(url: &str) -> [Box<dyn SessionStore>; 3] {
    let postgres = Postgres::connect(url).await.expect("no Postgres");
    let ours = KvSessionStore::new(Kv::new(TtlLayer::new(Expiry::Never).layer(postgres)));
    let peer = async |connections| {
        let pool = PgPoolOptions::new().max_connections(connections).connect(url).await;
        let store = PostgresStore::new(pool.expect("no Postgres"));
        store.migrate().await.expect("no table");
        Box::new(store)
    };
    [Box::new(ours), peer(10).await, peer(64).await]
}

async fn create(store: &dyn SessionStore, common: &harness::Options) -> Record {
    let mut record = Record {
        id: Id::default(),
        data: [("user".into(), "x".repeat(common.value_size).into())].into(),
        expiry_date: (SystemTime::now() + HOUR).into(),
    };
    store.create(&mut record).await.expect("a create failed");
    record
}

fn sessions(runtime: &Runtime, server: &Server, common: &harness::Options) {
    let mut contenders = runtime.block_on(stores(&server.url())).map(|store| {
        let records = runtime.block_on(join_all((0..SESSIONS).map(|_| create(&*store, common))));
        (store, records)
    });
    let ratios = [("speed", "peer"), ("speed, 64", "peer, 64")].map(|(heading, of)| Ratio {
        heading,
        of,
        over: "ours",
    });
    let mut table = Comparison::new(&["call", "callers"], &NAMES, &ratios);
    for (call, callers) in [("load", 1), ("load", 64), ("save", 1), ("save", 64)] {
        let calls = if callers == 1 { LONE_CALLS } else { SESSIONS };
        let figures = interleaved_medians(common.rounds, &mut contenders, |(store, records)| {
            let (start, shares) = (Instant::now(), records[..calls].chunks(calls / callers));
            runtime.block_on(join_all(shares.map(|share| play(&**store, share, call))));
            start.elapsed().as_secs_f64() * 1e6 / calls as f64
        });
        table.row(&[&call, &callers], figures);
    }
    println!("Wall microseconds per call\n\n{table}");
    // A pool needs its runtime to close.
    runtime.block_on(async { drop(contenders) });
}

/// Writes 1,000 new keys a second, each with a tag, a TTL of five seconds and an event.
async fn churn(server: &Server, common: &harness::Options) {
    let store = Postgres::builder().schema("churn").connect(&server.url()).await;
    let layer = TtlLayer::new(Duration::from_secs(5)).events(Events::on_startup());
    let (kv, value) =
        (Kv::new(layer.layer(store.expect("no Postgres"))), "x".repeat(common.value_size));
    let writer = tokio::spawn(async move {
        let mut ticks = interval(CHURN_TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            ticks.tick().await;
            let writes = (0..CHURN_WRITES_PER_TICK).map(|_| {
                let (key, tag) = (fastrand::u64(..).to_string(), fastrand::u8(..).to_string());
                kv.set(key, value.clone()).tag(tag).into_future()
            });
            join_all(writes).await.into_iter().for_each(|set| set.expect("a set failed"));
        }
    });
    let figures = ["written", "entries, MiB", "all, MiB", "rows scanned"];
    let mut table = Comparison::new(&["second"], &figures, &[]);
    let step = Duration::from_secs(common.churn_seconds as u64) / 10;
    let start = Instant::now();
    for _ in 0..10 {
        sleep(step).await;
        let row = server.query(
            "SELECT sum(n_tup_ins) FILTER (WHERE relname = 'ttl_entries'),
                pg_total_relation_size('churn.ttl_entries') / 1048576.0,
                sum(pg_total_relation_size(relid)) / 1048576.0, sum(seq_tup_read)
            FROM pg_stat_user_tables WHERE schemaname = 'churn'",
        );
        let row = row.split('|').map(|figure| figure.parse().expect("a number"));
        table.row(&[&start.elapsed().as_secs()], row.collect());
    }
    assert!(!writer.is_finished(), "the writer has failed");
    writer.abort();
    println!("The tables under churn\n\n{table}");
}
