//! What `revoke_all` costs for a user with five sessions, among few and among many.

use std::time::{Duration, Instant, SystemTime};

use futures_util::{StreamExt, stream};
use tokio::runtime::{Builder, Runtime};
use tower::Layer;
use tower_sessions_core::{
    SessionStore,
    session::{Id, Record},
};
use tower_ttl::{
    Expiry, Kv, TtlLayer,
    protocol::Store,
    store::{Memory, Postgres, Redis},
    web::KvSessionStore,
};

use crate::{
    clusters,
    harness::{Comparison, Options, Ratio, interleaved_medians},
    servers::Server,
};

const SESSIONS: [usize; 2] = [1000, 500_000];
const PER_USER: usize = 5;
/// Users who are logged out in one round, and then log in again.
const REVOKED: usize = 100;

async fn log_in(store: &KvSessionStore, users: usize) {
    let logins = stream::iter(0..users * PER_USER).for_each_concurrent(256, async |session| {
        let mut record = Record {
            id: Id::default(),
            data: [("user".into(), (session % users).into())].into(),
            expiry_date: (SystemTime::now() + Duration::from_secs(3600)).into(),
        };
        store.create(&mut record).await.expect("a login failed");
    });
    logins.await;
}

/// Microseconds per call, on each of two empty stores once it is filled.
fn times(runtime: &Runtime, options: &Options, stores: [impl Store; 2]) -> Vec<f64> {
    let _context = runtime.enter();
    let mut stores = stores.map(|store| {
        KvSessionStore::new(Kv::new(TtlLayer::new(Expiry::Never).layer(store))).user_field("user")
    });
    for (store, sessions) in stores.iter().zip(SESSIONS) {
        runtime.block_on(log_in(store, sessions / PER_USER));
    }
    interleaved_medians(options.rounds, &mut stores, |store| {
        runtime.block_on(async {
            let start = Instant::now();
            for user in 0..REVOKED {
                assert_eq!(store.revoke_all(user).await.expect("not revoked"), PER_USER as u64);
            }
            let time = start.elapsed();
            log_in(store, REVOKED).await;
            time.as_secs_f64() * 1e6 / REVOKED as f64
        })
    })
}

pub fn run(options: &Options) {
    let runtime = Builder::new_current_thread().enable_all().build().expect("no runtime");
    let cost = Ratio { heading: "cost", of: "500,000", over: "1,000" };
    let mut table = Comparison::new(&["store"], &["1,000", "500,000"], &[cost]);
    if options.includes("Memory") {
        table.row(&[&"Memory"], times(&runtime, options, [Memory::new(), Memory::new()]));
    }
    if options.includes("Redis") {
        let servers = [Server::start(&[]), Server::start(&[])];
        let connect = |server: &Server| runtime.block_on(Redis::connect(&server.url()));
        let stores = servers.each_ref().map(|server| connect(server).expect("no Redis"));
        table.row(&[&"Redis"], times(&runtime, options, stores));
    }
    if options.includes("Postgres") {
        let server = clusters::Server::start(&[]);
        let connect =
            |schema| runtime.block_on(Postgres::builder().schema(schema).connect(&server.url()));
        let stores = ["few", "many"].map(|schema| connect(schema).expect("no Postgres"));
        table.row(&[&"Postgres"], times(&runtime, options, stores));
    }
    println!(
        "Microseconds per revoke_all of five sessions, by the sessions in the store\n\n{table}"
    );
}
