//! An empty store behind a layer, with its folder or its server.

use std::time::Duration;

use futures_util::StreamExt;
use tempfile::TempDir;
use tower::Layer;
use tower_ttl::{
    Events, Kv, Response, TtlLayer,
    protocol::{LogOp, LogReply, Op, Store},
    store::{Disk, Memory, Postgres, Redis},
};

use crate::{clusters, servers};

pub(super) const TTL: Duration = Duration::from_millis(500);

pub(super) struct Subject {
    pub(super) kv: Kv,
    /// The store with no layer, which also lists what has expired.
    raw: Kv,
    pub(super) place: Place,
}

pub(super) enum Place {
    Memory(Memory),
    Disk { _dir: TempDir },
    Redis(servers::Server),
    Postgres(clusters::Server),
}

impl Subject {
    pub(super) async fn new(name: &str, events: Events) -> Self {
        match name {
            "Memory" => {
                let memory = Memory::new();
                Self::of(memory.clone(), events, Place::Memory(memory))
            }
            "Disk" => {
                let dir = TempDir::new().unwrap();
                Self::of(Disk::open(&dir).await.unwrap(), events, Place::Disk { _dir: dir })
            }
            "Redis" => {
                let server = servers::Server::start(&[]);
                Self::of(Redis::connect(&server.url()).await.unwrap(), events, Place::Redis(server))
            }
            _ => {
                let server = clusters::Server::start(&[]);
                let store = Postgres::connect(&server.url()).await.unwrap();
                Self::of(store, events, Place::Postgres(server))
            }
        }
    }

    fn of(store: impl Store, events: Events, place: Place) -> Self {
        let kv = Kv::new(TtlLayer::new(TTL).events(events).layer(store.clone()));
        Self { kv, raw: Kv::new(store), place }
    }

    /// The events in the log. `None` for `Memory`, whose log is inside the layer.
    pub(super) async fn logged(&self) -> Option<u64> {
        if let Place::Redis(server) = &self.place {
            return Some(server.query(("XLEN", "ttl#ttl:log")));
        }
        let answer = self.raw.send(Op::Log(Box::new(LogOp::Status)).into()).await.unwrap();
        let Response::Log(reply) = answer else { return None };
        let LogReply::Status(status) = *reply else { return None };
        Some(status.size.events)
    }

    pub(super) async fn stored(&self) -> usize {
        match &self.place {
            Place::Memory(memory) => memory.len(),
            // With events on, an entry is in the due set until it is reported.
            Place::Redis(server) if server.query(("EXISTS", "ttl#ttl:settings")) => {
                server.query(("ZCARD", "ttl#ttl:due"))
            }
            Place::Redis(server) => server.query("DBSIZE"),
            Place::Disk { .. } | Place::Postgres(_) => {
                self.raw.keys("").await.unwrap().count().await
            }
        }
    }
}
