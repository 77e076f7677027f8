//! Calling the functions in the store's schema, each in one round trip.

use std::{sync::Arc, time::Duration};

use futures_util::future::join3;
use tokio::runtime::Handle;
use tokio_postgres::{
    Row,
    types::{ToSql, Type},
};

use super::{
    columns::bigint,
    failure::{Failure, unavailable},
    pool::Pool,
};
use crate::protocol::{Cause, Error};

/// A call gets a millisecond more than the time-out for each of these that it moves.
const BYTES_PER_MILLI: u64 = 2048;

pub(super) struct Database {
    pub(super) pool: Pool,
    /// The schema's name, quoted.
    pub(super) schema: String,
    /// How long a stream stays after its last use.
    pub(super) grace: Duration,
}

/// Whether a write waits for the server's disk.
#[derive(Clone, Copy)]
pub(super) enum Flush {
    AsConfigured,
    /// For a write that a crash may undo with no harm. Any later flush covers it too.
    Later,
}

/// One statement. Most are a call of a function `ttl_<name>`.
pub(super) struct Call<'a> {
    database: &'a Database,
    sql: String,
    arguments: Vec<(&'a (dyn ToSql + Sync), Type)>,
    limit: Duration,
}

impl Database {
    pub(super) fn call<'a>(&'a self, name: &str, arguments: &[&'a dyn Argument]) -> Call<'a> {
        let places = Vec::from_iter((1..=arguments.len()).map(|place| format!("${place}")));
        let sql = format!("SELECT * FROM {}.ttl_{name}({})", self.schema, places.join(","));
        self.statement(sql, arguments)
    }

    pub(super) fn statement<'a>(&'a self, sql: String, arguments: &[&'a dyn Argument]) -> Call<'a> {
        let typed = arguments.iter().map(|&each| (each.as_sql(), each.sql_type()));
        Call { database: self, sql, arguments: typed.collect(), limit: self.pool.timeout }
    }

    pub(super) fn grace_millis(&self) -> i64 {
        bigint(self.grace.as_millis() as u64)
    }

    /// Runs calls in a task, so that a caller who polls late, or never, keeps no connection.
    pub(super) async fn detached<T, F>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T, Error>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        runtime()?.spawn(work(Arc::clone(self))).await.unwrap_or_else(|_| Err(interrupted()))
    }
}

pub(super) fn runtime() -> Result<Handle, Error> {
    Handle::try_current().map_err(|_| unavailable("it was called outside a tokio runtime"))
}

pub(super) fn interrupted() -> Error {
    Error::OutcomeUnknown(Cause::new("the runtime shut down during the call"))
}

impl Call<'_> {
    /// Allows for the time that `bytes` take to travel.
    pub(super) fn moving(mut self, bytes: u64) -> Self {
        self.limit += Duration::from_millis(bytes / BYTES_PER_MILLI);
        self
    }

    /// For a function that changes nothing. It is sent again if its connection turns out to be dead.
    pub(super) async fn read(self) -> Result<Vec<Row>, Error> {
        let mut result = self.read_once().await;
        if let Err(Failure::Disconnected(_)) = result {
            result = self.read_once().await;
        }
        result.map_err(Failure::into_read_error)
    }

    async fn read_once(&self) -> Result<Vec<Row>, Failure> {
        let mut checkout = self.database.pool.checkout().await.map_err(Failure::Undone)?;
        let (client, driver) = checkout.split();
        let query = async {
            let rows = client.query_typed(&self.sql, &self.arguments).await;
            rows.map_err(|error| Failure::of_statement(&error))
        };
        let result = driver.run(self.limit, query).await;
        checkout.finish(result)
    }

    /// For a function that writes. It is never sent twice.
    pub(super) async fn write(self, flush: Flush) -> Result<Vec<Row>, Failure> {
        // Under a stricter isolation, a function would not see what it has waited for. The server
        // gives up before the store does, so that the caller learns that nothing was changed, and
        // so that a client which has vanished keeps no lock.
        let patience = (self.limit.as_millis() * 9 / 10).clamp(1, i32::MAX as u128);
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = {patience}; \
             SET LOCAL idle_in_transaction_session_timeout = {patience}{}",
            match flush {
                Flush::AsConfigured => "",
                Flush::Later => "; SET LOCAL synchronous_commit = off",
            }
        );
        let mut checkout = self.database.pool.checkout().await.map_err(Failure::Undone)?;
        let (client, driver) = checkout.split();
        let transaction = async {
            // Each is queued at its first poll, so all three leave together and in this order.
            let (began, rows, committed) = join3(
                client.batch_execute(&begin),
                client.query_typed(&self.sql, &self.arguments),
                client.batch_execute("COMMIT"),
            )
            .await;
            let rows = rows.map_err(|error| Failure::of_statement(&error))?;
            began.and(committed).map_err(|error| Failure::of_commit(&error))?;
            Ok(rows)
        };
        let result = driver.run(self.limit, transaction).await;
        checkout.finish(result)
    }
}

/// An argument that knows its type, so that no round trip is spent on asking for it.
pub(super) trait Argument: Sync {
    fn sql_type(&self) -> Type;
    fn as_sql(&self) -> &(dyn ToSql + Sync);
}

macro_rules! arguments {
    ($($sql:ident: $($rust:ty),+;)+) => {$($(
        impl Argument for $rust {
            fn sql_type(&self) -> Type {
                Type::$sql
            }

            fn as_sql(&self) -> &(dyn ToSql + Sync) {
                self
            }
        }
    )+)+};
}

arguments! {
    BOOL: bool;
    INT4: i32;
    INT8: i64;
    TEXT: String;
    BYTEA: &[u8], Vec<u8>;
    BOOL_ARRAY: Vec<bool>;
    INT4_ARRAY: Vec<i32>;
    INT8_ARRAY: Vec<i64>, Vec<Option<i64>>;
    TEXT_ARRAY: Vec<&str>;
    BYTEA_ARRAY: Vec<&[u8]>, Vec<Option<&[u8]>>;
}
