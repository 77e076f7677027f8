//! The store's size, from the server's own statistics.

use super::{
    columns::{Columns, only},
    database::Database,
};
use crate::protocol::{Error, Stats};

const SIZE: &str = "SELECT
    sum(pg_stat_get_live_tuples(oid)) FILTER (WHERE relname = 'ttl_entries')::bigint,
    sum(pg_total_relation_size(oid))::bigint
    FROM pg_catalog.pg_class
    WHERE relnamespace = to_regnamespace($1) AND relkind = 'r' AND starts_with(relname, 'ttl_')";

pub(super) async fn stats(database: &Database) -> Result<Stats, Error> {
    let rows = database.statement(SIZE.into(), &[&database.schema]).read().await?;
    let figure = |index| -> Result<_, Error> {
        let figure: Option<i64> = only(&rows)?.column(index)?;
        Ok(figure.and_then(|figure| u64::try_from(figure).ok()))
    };
    Ok(Stats { entries: figure(0)?, bytes: figure(1)?, ..Stats::default() })
}
