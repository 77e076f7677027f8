use std::{cell::Cell, time::Duration};

use tower::Layer;
use tower_ttl::{
    Expiry, TtlLayer,
    store::{Fanout, Memory, Redis, RedisBuilder},
    testing::conformance::Suite,
};

use crate::{
    layers::{encoded, prefixed},
    support::Server,
};

/// Makes stores on one server, each under a prefix of its own.
pub(crate) struct Stores {
    builder: RedisBuilder,
    url: String,
    count: Cell<u32>,
    prefix: &'static str,
}

impl Stores {
    pub(crate) fn new(builder: RedisBuilder, url: String) -> Self {
        Self { builder, url, count: Cell::new(0), prefix: "" }
    }

    /// Starts each prefix with `prefix`.
    pub(crate) fn under(self, prefix: &'static str) -> Self {
        Self { prefix, ..self }
    }

    async fn fresh(&self) -> Redis {
        let number = self.count.replace(self.count.get() + 1);
        self.builder
            .clone()
            .prefix(format!("{}case{number}:", self.prefix))
            .connect(&self.url)
            .await
            .unwrap()
    }

    pub(crate) async fn conform(&self) {
        Suite::new(async |_| self.fresh().await).real_time().run().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn redis() {
    let server = Server::start(&[]);
    Stores::new(Redis::builder(), server.url()).conform().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_in_front_of_redis() {
    let server = Server::start(&[]);
    let stores = Stores::new(Redis::builder(), server.url());
    Suite::new(async |time| {
        let front = TtlLayer::new(Expiry::Never).max_ttl(Duration::from_secs(1)).clock(time);
        Fanout::new()
            .target("memory", front.layer(Memory::new()))
            .target("redis", stores.fresh().await)
            .repair()
    })
    .real_time()
    .run()
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_prefix_on_redis() {
    let server = Server::start(&[]);
    let stores = Stores::new(Redis::builder(), server.url());
    Suite::new(async |_| prefixed(stores.fresh().await)).real_time().run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_codec_on_redis() {
    let server = Server::start(&[]);
    let stores = Stores::new(Redis::builder(), server.url());
    Suite::new(async |_| encoded(stores.fresh().await)).real_time().run().await;
}
