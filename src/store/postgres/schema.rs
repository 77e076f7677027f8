//! Creating the tables and functions, and checking their format.

use tokio_postgres::{Client, error::SqlState, types::Type};

use super::{
    columns::{Columns, only},
    database::Database,
    failure::{Failure, describe},
};
use crate::protocol::Error;

const FORMAT: i32 = 1;
const MIN_SERVER_VERSION: i32 = 150_000;
const MAX_NAME_LEN: usize = 63;

const OBJECTS: &str = concat!(
    include_str!("sql/tables.sql"),
    "\n",
    include_str!("sql/entries.sql"),
    "\n",
    include_str!("sql/listings.sql"),
    "\n",
    include_str!("sql/streams.sql"),
    "\n",
    include_str!("sql/log.sql"),
    "\n",
    include_str!("sql/settings.sql"),
);

/// Instances that start together take turns. The number spells "towerttl".
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(x'746f77657274746c'::bigint)";

/// This query reads the catalogs directly, which needs no right to the schema.
const LOOK: &str = "SELECT current_setting('server_version_num')::integer,
    EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = $1),
    EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = $1 AND tablename = 'ttl_format')";

/// The name as an SQL identifier.
pub(super) fn quote(name: &str) -> Result<String, Error> {
    // Postgres cuts a longer name short, and gives the others a meaning of its own.
    if !(1..=MAX_NAME_LEN).contains(&name.len())
        || name.contains('\0')
        || name.starts_with("pg_")
        || name == "$user"
    {
        return Err(Error::invalid_setting(
            "a schema's name has 1 to 63 bytes and no NUL, is not `$user`, and does not start with `pg_`",
        ));
    }
    Ok(format!("\"{}\"", name.replace('"', "\"\"")))
}

/// The statements that set a store up, to be run in one transaction.
pub(super) fn statements(quoted: &str, with_schema: bool) -> String {
    let schema = if with_schema {
        format!("CREATE SCHEMA IF NOT EXISTS {quoted};\n")
    } else {
        String::new()
    };
    format!("{schema}SET LOCAL search_path = {quoted}, pg_temp;\n\n{OBJECTS}")
}

/// Sets the store up in the schema `name`, unless it is there.
pub(super) async fn establish(database: &Database, name: &str) -> Result<(), Error> {
    let mut checkout = database.pool.checkout().await?;
    let (client, driver) = checkout.split();
    let result = driver.run(database.pool.timeout, set_up(client, name, &database.schema)).await;
    checkout.finish(result).map_err(Failure::into_read_error)
}

async fn set_up(client: &Client, name: &str, quoted: &str) -> Result<(), Failure> {
    let failed = |error| Failure::of_statement(&error);
    client.batch_execute(BEGIN).await.map_err(failed)?;
    let found = client.query_typed(LOOK, &[(&name, Type::TEXT)]).await.map_err(failed)?;
    let found = only(&found).and_then(|row| Ok((row.column(0)?, row.column(1)?, row.column(2)?)));
    let (server_version, has_schema, has_tables): (i32, bool, bool) =
        found.map_err(Failure::Undone)?;
    if server_version < MIN_SERVER_VERSION {
        return Err(Failure::Undone(Error::unsupported("a Postgres older than 15")));
    }
    if !has_tables {
        let created = client.batch_execute(&statements(quoted, !has_schema)).await;
        created.map_err(|error| not_created(&error, quoted))?;
    }
    let format = format!("SELECT max(version) FROM {quoted}.ttl_format");
    let format = client.query_typed(&format, &[]).await.map_err(failed)?;
    let format = only(&format).and_then(|row| row.column::<Option<i32>>(0));
    match format.map_err(Failure::Undone)? {
        Some(FORMAT) => client.batch_execute("COMMIT").await.map_err(failed),
        other => {
            let found = other.map(|format| format.to_string()).unwrap_or_default();
            Err(Failure::Undone(Error::UnknownFormat { found }))
        }
    }
}

fn not_created(error: &tokio_postgres::Error, quoted: &str) -> Failure {
    if error.code() != Some(&SqlState::INSUFFICIENT_PRIVILEGE) {
        return Failure::of_statement(error);
    }
    Failure::Undone(Error::invalid_setting(format!(
        "the schema {quoted} has no tables yet, and this role may not create them: have one that \
         may run the SQL from `PostgresBuilder::setup_sql`. {}",
        describe(error)
    )))
}
