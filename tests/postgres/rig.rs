//! A schema for one test, and ways into it.

use std::time::Duration;

use tokio_postgres::{Client, NoTls};
use tower::{Layer, ServiceExt};
use tower_ttl::{
    Error, Events, Kv, Response, TtlLayer,
    protocol::Op,
    store::{Postgres, PostgresBuilder},
};

pub(crate) use crate::eventually::eventually;
use crate::{
    proxy::Proxy,
    support::{Server, fresh_name},
};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) fn layered(store: Postgres) -> Kv {
    Kv::new(TtlLayer::new(HOUR).layer(store))
}

pub(crate) fn with_events(store: Postgres) -> Kv {
    Kv::new(TtlLayer::new(HOUR).events(Events::on_startup()).layer(store))
}

pub(crate) async fn ask(store: &Postgres, op: Op) -> Result<Response, Error> {
    store.clone().oneshot(op.into()).await
}

pub(crate) fn url_through(proxy: &Proxy) -> String {
    format!("postgres://postgres@127.0.0.1:{}/postgres", proxy.port())
}

/// A session of the superuser, as another program would have.
pub(crate) async fn session() -> Client {
    session_on(Server::shared()).await
}

pub(crate) async fn session_on(server: &Server) -> Client {
    let config = format!("host={} port={} user=postgres", server.dir().display(), server.port());
    let (client, socket) = tokio_postgres::connect(&config, NoTls).await.unwrap();
    tokio::spawn(socket);
    client
}

/// A schema of its own in the shared cluster.
pub(crate) struct Schema {
    pub(crate) name: String,
}

impl Schema {
    pub(crate) fn new() -> Self {
        Self { name: fresh_name() }
    }

    pub(crate) fn builder(&self) -> PostgresBuilder {
        Postgres::builder().schema(&self.name)
    }

    /// Each is an instance of its own.
    pub(crate) async fn store(&self) -> Postgres {
        self.builder().connect(&Server::shared().url()).await.unwrap()
    }

    pub(crate) async fn kv(&self) -> Kv {
        layered(self.store().await)
    }

    #[track_caller]
    pub(crate) fn query(&self, sql: &str) -> String {
        Server::shared().query(&format!("SET search_path = {}; {sql}", self.name))
    }

    pub(crate) fn count(&self, table: &str) -> u64 {
        self.query(&format!("SELECT count(*) FROM {table}")).parse().unwrap()
    }

    /// A session that has run `sql` in a transaction which is still open.
    pub(crate) async fn begin(&self, sql: &str) -> Client {
        let session = session().await;
        let begin = format!("SET search_path = {}; BEGIN; {sql}", self.name);
        session.batch_execute(&begin).await.unwrap();
        session
    }

    /// How many calls of the store wait for a lock.
    pub(crate) fn waiting(&self) -> u64 {
        let ours = format!("query LIKE '%\"{}\".ttl_%'", self.name);
        self.count(&format!("pg_stat_activity WHERE wait_event_type = 'Lock' AND {ours}"))
    }
}
