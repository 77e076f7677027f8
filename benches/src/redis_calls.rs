//! On Redis: `increment` beside a bare script, and `get_many` beside `MGET`.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::join_all;
use redis::{Script, aio::MultiplexedConnection};
use tokio::runtime::Builder;
use tower::Layer;
use tower_ttl::{Kv, TtlLayer, store::Redis};

use crate::{
    harness::{Comparison, Options, Ratio, interleaved_medians},
    redis::bare_connection,
    servers::Server,
};

const TTL: Duration = Duration::from_secs(3600);
const ROUND: Duration = Duration::from_millis(300);
const KEYS: usize = 100;
const INCREMENT: &str = "local count = redis.call('INCRBY', KEYS[1], ARGV[1])
if count == tonumber(ARGV[1]) then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return count";

#[derive(Clone)]
enum Contender {
    Kv(Kv),
    Bare(MultiplexedConnection, Script),
}

impl Contender {
    async fn increment(&mut self, key: &str) -> i64 {
        match self {
            Self::Kv(kv) => kv.increment(key, 1).await.unwrap().value(),
            Self::Bare(connection, script) => {
                let mut call = script.key(key);
                call.arg(1).arg(TTL.as_millis() as u64).invoke_async(connection).await.unwrap()
            }
        }
    }

    async fn get_many(&mut self, keys: &[String]) -> Vec<Option<Bytes>> {
        match self {
            Self::Kv(kv) => kv.get_many(keys).await.unwrap(),
            Self::Bare(connection, _) => {
                redis::cmd("MGET").arg(keys).query_async(connection).await.unwrap()
            }
        }
    }

    /// Calls a second, over all callers. `call` is given a number that differs from call to call.
    async fn rate(&self, callers: usize, call: impl AsyncFn(&mut Self, usize)) -> f64 {
        let start = Instant::now();
        let caller = async |first: usize| {
            let (mut contender, mut count) = (self.clone(), 0);
            while start.elapsed() < ROUND {
                call(&mut contender, first + count).await;
                count += 1;
            }
            count
        };
        let calls: usize = join_all((0..callers).map(caller)).await.into_iter().sum();
        calls as f64 / start.elapsed().as_secs_f64()
    }
}

pub fn run(options: &Options) {
    let server = Server::start(&[]);
    // One thread, which leaves a core to the server.
    let runtime = Builder::new_current_thread().enable_all().build().expect("no runtime");
    let names = |kind: &str| {
        let width = options.key_len - kind.len();
        Vec::from_iter((0..KEYS).map(|key| format!("{kind}{key:0width$}")))
    };
    let (counters, keys) = (names("n"), names("v"));
    let value = Bytes::from(vec![b'x'; options.value_size]);
    let mut contenders = runtime.block_on(async {
        let kv = Kv::new(TtlLayer::new(TTL).layer(Redis::connect(&server.url()).await.unwrap()));
        for key in &keys {
            kv.set(key, value.clone()).await.unwrap();
            server.run(("SET", key, &value[..], "EX", TTL.as_secs()));
        }
        let bare = bare_connection(&server.url()).await;
        [Contender::Kv(kv), Contender::Bare(bare, Script::new(INCREMENT))]
    });
    let increment = async |contender: &mut Contender, turn: usize| {
        assert!(contender.increment(&counters[turn % KEYS]).await > 0);
    };
    let get_many = async |contender: &mut Contender, _: usize| {
        let values = contender.get_many(&keys).await;
        assert!(values.len() == KEYS && values.iter().all(|it| it.as_ref() == Some(&value)));
    };

    let ratio = Ratio { heading: "Kv vs redis-rs", of: "Kv", over: "redis-rs" };
    let mut table = Comparison::new(&["call", "callers"], &["Kv", "redis-rs"], &[ratio]);
    for call in ["increment", "get_many of 100"] {
        for callers in [1, 64] {
            let rates =
                interleaved_medians(options.rounds, &mut contenders, |contender| match call {
                    "increment" => runtime.block_on(contender.rate(callers, &increment)),
                    _ => runtime.block_on(contender.rate(callers, &get_many)),
                });
            table.row(&[&call, &callers], rates);
        }
    }
    println!(
        "Calls a second, beside a script that increments and sets an expiry, and MGET\n\n{table}"
    );
}
