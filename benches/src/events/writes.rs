//! Writes to Redis with events on, beside the seven commands that Spring Data Redis sends for one.

use std::time::Instant;

use bytes::Bytes;
use futures_util::future::join_all;
use redis::{Client, Cmd, aio::MultiplexedConnection};
use tokio::runtime::Runtime;
use tower_ttl::{Kv, store::Redis};

use super::{key, with_events};
use crate::{
    harness::{self, Comparison, Ratio, interleaved_medians},
    servers::Server,
};

/// Each is one connection of redis-rs, which all callers share.
#[derive(Clone)]
enum Writer {
    Ours(Kv),
    Spring(MultiplexedConnection),
}

impl Writer {
    async fn write(&mut self, id: &str, value: &Bytes) {
        match self {
            Self::Ours(kv) => kv.set(id, value.clone()).await.unwrap(),
            Self::Spring(connection) => {
                let (main, phantom) = (format!("hold:{id}"), format!("hold:{id}:phantom"));
                let fields = [("value", &**value)];
                for command in [
                    Cmd::del(&main),
                    Cmd::hset_multiple(&main, &fields),
                    Cmd::sadd("hold", id),
                    Cmd::expire(&main, 3600),
                    Cmd::del(&phantom),
                    Cmd::hset_multiple(&phantom, &fields),
                    Cmd::expire(&phantom, 3900),
                ] {
                    command.exec_async(connection).await.unwrap();
                }
            }
        }
    }
}

pub(super) fn run(runtime: &Runtime, common: &harness::Options) {
    let server = Server::start(&[]);
    let mut writers = runtime.block_on(async {
        let client = Client::open(server.url()).unwrap();
        [
            Writer::Ours(with_events(Redis::connect(&server.url()).await.unwrap())),
            Writer::Spring(client.get_multiplexed_async_connection().await.unwrap()),
        ]
    });
    let ratio = Ratio { heading: "speed", of: "tower-ttl", over: "Spring" };
    let mut table = Comparison::new(&["callers"], &["tower-ttl", "Spring"], &[ratio]);
    let value = Bytes::from(vec![b'x'; common.value_size]);
    for (callers, each) in [(1, 1000), (16, 300), (64, 150)] {
        let rates = interleaved_medians(common.rounds, &mut writers, |writer| {
            let ids =
                |caller: usize| (0..each).map(move |index| key("", caller * each + index, common));
            let scripts = Vec::from_iter((0..callers).map(|caller| Vec::from_iter(ids(caller))));
            let start = Instant::now();
            let tasks = scripts.into_iter().map(|ids| {
                let (mut writer, value) = (writer.clone(), value.clone());
                runtime.spawn(async move {
                    for id in ids {
                        writer.write(&id, &value).await;
                    }
                })
            });
            runtime.block_on(join_all(tasks)).into_iter().for_each(Result::unwrap);
            (callers * each) as f64 / start.elapsed().as_secs_f64()
        });
        table.row(&[&callers], rates);
    }
    println!("Writes a second to Redis, with events on.\n\n{table}");
}
