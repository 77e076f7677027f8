//! The session store, beside tower-sessions' own Redis store on the same server.

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use tokio::runtime::Builder;
use tower::Layer;
use tower_sessions_core::{
    SessionStore,
    session::{Id, Record},
};
use tower_sessions_redis_store::{
    RedisStore,
    fred::prelude::{self as fred, ClientLike},
};
use tower_ttl::{Expiry, Kv, TtlLayer, store::Redis, web::KvSessionStore};

use crate::{
    harness::{Comparison, Options, Ratio, interleaved_medians, time_on_threads},
    servers::Server,
};

const CALLS: usize = 2048;
const HOUR: Duration = Duration::from_secs(3600);
/// "capped" has a `max_age`, and "indexed" a `user_field`.
const NAMES: [&str; 4] = ["ours", "capped", "indexed", "peer"];

struct Contender {
    store: Box<dyn SessionStore>,
    records: Vec<Record>,
}

async fn stores(url: &str) -> [Box<dyn SessionStore>; 4] {
    let service = TtlLayer::new(Expiry::Never).layer(Redis::connect(url).await.expect("no Redis"));
    let ours = KvSessionStore::new(Kv::new(service));
    let mut builder = fred::Builder::from_config(fred::Config::from_url(url).expect("a bad URL"));
    let client = builder.with_connection_config(|config| config.tcp.nodelay = Some(true)).build();
    let client = client.expect("no client");
    client.init().await.expect("no Redis");
    let (capped, indexed) = (ours.clone().max_age(HOUR), ours.clone().user_field("user"));
    [Box::new(ours), Box::new(capped), Box::new(indexed), Box::new(RedisStore::new(client))]
}

async fn with_sessions(store: Box<dyn SessionStore>, options: &Options) -> Contender {
    let mut records = Vec::new();
    for user in 0..CALLS {
        let mut record = Record {
            id: Id::default(),
            data: [("user".into(), format!("{user:x<len$}", len = options.value_size).into())]
                .into(),
            expiry_date: (SystemTime::now() + HOUR).into(),
        };
        store.create(&mut record).await.expect("a create failed");
        records.push(record);
    }
    Contender { store, records }
}

pub async fn play(store: &dyn SessionStore, records: &[Record], call: &str) {
    for record in records {
        if call == "save" {
            store.save(record).await.expect("a save failed");
        } else {
            assert_eq!(store.load(&record.id).await.expect("a load failed").as_ref(), Some(record));
        }
    }
}

pub fn run(options: &Options) {
    let server = Server::start(&[]);
    // One thread, which leaves a core for the server.
    let runtime = Builder::new_current_thread().enable_all().build().expect("no runtime");
    let mut contenders = runtime.block_on(async {
        join_all(stores(&server.url()).await.map(|store| with_sessions(store, options))).await
    });
    let ratios = [("speed", "ours"), ("speed, capped", "capped"), ("speed, indexed", "indexed")]
        .map(|(heading, over)| Ratio { heading, of: "peer", over });
    let mut table = Comparison::new(&["call", "callers"], &NAMES, &ratios);
    for (call, callers) in [("load", 1), ("load", 64), ("save", 1), ("save", 64)] {
        let figures = interleaved_medians(options.rounds, &mut contenders, |contender| {
            let time = time_on_threads(&runtime, vec![contender], async |contender| {
                let shares = contender.records.chunks(CALLS / callers);
                join_all(shares.map(|share| play(&*contender.store, share, call))).await;
            });
            time.as_nanos() as f64 / CALLS as f64
        });
        table.row(&[&call, &callers], figures);
    }
    println!("Wall nanoseconds per call\n\n{table}");
}
