//! The time from a deadline to its event, among many entries that are not due.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, future::try_join_all, stream};
use tower_ttl::{
    Error, Key,
    protocol::Store,
    store::{Disk, Memory, Postgres, Redis},
};

use super::{Options, key, with_events};
use crate::{
    harness::{self, Comparison},
    servers::Server,
};

const IN_FLIGHT: usize = 4096;

type Deadlines = HashMap<Key, SystemTime>;

pub(super) async fn run(common: &harness::Options, options: &Options) {
    let case = Case { common, options, value: vec![b'x'; common.value_size].into() };
    let mut table = Comparison::new(&["source", "arrived"], &["median", "p99", "worst"], &[]);
    for name in ["Memory", "Disk", "Postgres", "Redis", "notifications"] {
        let lags = match name {
            _ if !common.includes(name) => continue,
            "Memory" => case.events(Memory::new()).await,
            "Disk" => {
                let dir = tempfile::tempdir().unwrap();
                case.events(Disk::open(&dir).await.unwrap()).await
            }
            "Postgres" => {
                let server = crate::clusters::Server::start(&[]);
                case.events(Postgres::connect(&server.url()).await.unwrap()).await
            }
            "Redis" => {
                let server = Server::start(&[]);
                case.events(Redis::connect(&server.url()).await.unwrap()).await
            }
            _ => case.notifications(&Server::start(&[])).await,
        };
        let rank = |percent: usize| (options.due * percent).div_ceil(100) - 1;
        let lag = |percent| lags.get(rank(percent)).copied().unwrap_or(f64::INFINITY);
        table.row(&[&name, &lags.len()], [50, 99, 100].map(lag).into());
    }
    let Options { due, long_lived, window } = options;
    println!(
        "Lag in ms of {due} entries due among {long_lived}. What takes over {window} s is inf.\n"
    );
    println!("{table}");
}

struct Case<'a> {
    common: &'a harness::Options,
    options: &'a Options,
    value: Bytes,
}

impl Case<'_> {
    async fn events(&self, store: impl Store) -> Vec<f64> {
        let kv = with_events(store);
        let fill = stream::iter(0..self.options.long_lived)
            .map(|index| kv.set(key("long", index, self.common), self.value.clone()).into_future());
        fill.buffer_unordered(IN_FLIGHT).try_collect::<()>().await.unwrap();
        let (events, deadlines) = (kv.expirations().await.unwrap(), self.deadlines());
        let due = deadlines.iter().map(|(key, &at)| kv.set(key, self.value.clone()).ttl(at));
        try_join_all(due.map(IntoFuture::into_future)).await.unwrap();
        let keys = events.map_ok(|event| {
            assert_eq!(event.value(), Some(&self.value));
            event.key().clone()
        });
        let lags = self.lags(keys, deadlines).await;
        kv.close().await.unwrap();
        lags
    }

    /// The keys are written as another program would, so nothing but the server looks at them.
    async fn notifications(&self, server: &Server) -> Vec<f64> {
        let mut raw = server.raw();
        for start in (0..self.options.long_lived).step_by(IN_FLIGHT) {
            let mut batch = redis::pipe();
            for index in start..self.options.long_lived.min(start + IN_FLIGHT) {
                batch.set_ex(key("long", index, self.common), &*self.value, 3600);
            }
            batch.exec(&mut raw).unwrap();
        }
        let redis = Redis::connect(&server.url()).await.unwrap();
        let (keys, deadlines) = (redis.notifications().await.unwrap(), self.deadlines());
        let mut batch = redis::pipe();
        for (key, at) in &deadlines {
            let millis = at.duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
            batch.cmd("SET").arg((key.as_bytes(), &*self.value, "PXAT", millis));
        }
        batch.exec(&mut raw).unwrap();
        self.lags(keys, deadlines).await
    }

    /// They start in two seconds, on whole milliseconds.
    fn deadlines(&self) -> Deadlines {
        let first = UNIX_EPOCH.elapsed().unwrap().as_millis() as usize + 2000;
        let at = |index| Duration::from_millis((first + index * 1000 / self.options.due) as u64);
        let entry = |index| (key("due", index, self.common).into(), UNIX_EPOCH + at(index));
        (0..self.options.due).map(entry).collect()
    }

    /// In milliseconds, in order. An event that is early, repeated or not due is a failure.
    async fn lags(
        &self,
        mut keys: impl Stream<Item = Result<Key, Error>> + Unpin,
        mut deadlines: Deadlines,
    ) -> Vec<f64> {
        let end = *deadlines.values().max().unwrap() + Duration::from_secs(self.options.window);
        let mut lags = Vec::new();
        while !deadlines.is_empty()
            && let Ok(left) = end.duration_since(SystemTime::now())
            && let Ok(key) = tokio::time::timeout(left, keys.next()).await
        {
            let deadline = deadlines.remove(&key.unwrap().unwrap()).expect("it was due");
            lags.push(deadline.elapsed().expect("it is not early").as_secs_f64() * 1000.0);
        }
        lags.sort_by(f64::total_cmp);
        lags
    }
}
