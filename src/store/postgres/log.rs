//! The event log, whose operations are the functions in `sql/log.sql`.

use bytes::Bytes;
use tokio_postgres::Row;

use super::{
    columns::{Columns, bigint, millis, only, row_id, unexpected_reply},
    database::{Call, Database, Flush},
    failure::Failure,
};
use crate::protocol::{
    Error, GroupStatus, Key, LeaseRequest, Leased, LogOp, LogReply, LogSettings, LogSize,
    LogStatus, Logged, Page, Timestamp, Trim,
};

/// Bounds a page and a trim, so that neither holds a connection or the log's row for long.
const MAX_PAGE_BYTES: u64 = 4 << 20;
const MAX_TRIM_EVENTS: u64 = 1024;

pub(super) async fn answer(database: &Database, op: LogOp) -> Result<LogReply, Error> {
    match op {
        LogOp::Status => status(only(&database.call("status", &[]).read().await?)?),
        LogOp::Configure(settings) => {
            let settings = settings.to_bytes();
            write(database.call("configure", &[&settings])).await.map(|_| LogReply::Done)
        }
        LogOp::Read { from, prefix, limit } => page(database, from, &prefix, limit).await,
        LogOp::Join { group } => {
            let (id, name) = (row_id(&group).to_vec(), group.as_bytes());
            write(database.call("join", &[&id, &name])).await.map(|_| LogReply::Done)
        }
        LogOp::Lease(request) => lease(database, request).await,
        LogOp::Ack { group, number } => {
            let (id, number) = (row_id(&group).to_vec(), bigint(number));
            write(database.call("ack", &[&id, &number])).await.map(|_| LogReply::Done)
        }
        LogOp::DeleteGroup { group } => {
            let id = row_id(&group).to_vec();
            let existed = only(&write(database.call("delete_group", &[&id])).await?)?.column(0)?;
            Ok(if existed { LogReply::Done } else { LogReply::NoSuchGroup })
        }
        LogOp::Trim(request) => trim(database, request).await,
    }
}

async fn write(call: Call<'_>) -> Result<Vec<Row>, Error> {
    call.write(Flush::AsConfigured).await.map_err(Failure::into_write_error)
}

fn status(row: &Row) -> Result<LogReply, Error> {
    let settings = row.column::<Option<&[u8]>>(5)?.map(|stored| {
        LogSettings::from_bytes(stored).ok_or(Error::damaged("the event settings cannot be read"))
    });
    let (names, positions, leases): (Vec<&[u8]>, Vec<i64>, Vec<i64>) =
        (row.column(7)?, row.column(8)?, row.column(9)?);
    let groups = names.into_iter().zip(positions).zip(leases).map(|((name, position), leases)| {
        let (position, leases) = (position.cast_unsigned(), leases.cast_unsigned());
        GroupStatus { group: Key::new(name), position, leases }
    });
    Ok(LogReply::Status(LogStatus {
        id: row.column::<i64>(0)?.cast_unsigned(),
        first: row.count(1)?,
        next: row.count(2)?,
        size: LogSize { events: row.count(3)?, bytes: row.count(4)? },
        settings: settings.transpose()?,
        groups: groups.collect(),
        now: Some(row.time(6)?),
    }))
}

async fn page(
    database: &Database,
    from: u64,
    prefix: &[u8],
    limit: LogSize,
) -> Result<LogReply, Error> {
    let (from, events) = (bigint(from), bigint(limit.events));
    let bytes = bigint(limit.bytes.min(MAX_PAGE_BYTES));
    let rows = database.call("page", &[&from, &prefix, &events, &bytes]).read().await?;
    let (end, events) = rows.split_last().ok_or_else(unexpected_reply)?;
    let events = events.iter().map(logged).collect::<Result<_, _>>()?;
    Ok(LogReply::Page(Page { events, next: end.count(6)?, lost: end.count(7)? }))
}

/// The event of a lease that a crash has undone, or whose reply was lost, is delivered again. So a
/// lease waits for no flush, and to a member its failure is an outage like any other.
async fn lease(database: &Database, request: LeaseRequest) -> Result<LogReply, Error> {
    let (id, prefix) = (row_id(&request.group).to_vec(), request.prefix.as_bytes());
    let hold = |attempt| millis(Timestamp::from_millis(request.hold_millis(attempt)));
    let holds = Vec::from_iter((1..=LeaseRequest::LAST_DOUBLING).map(hold));
    let call = if request.repeat {
        database.call("lease_again", &[&id, &holds])
    } else {
        database.call("lease_next", &[&id, &prefix, &holds])
    };
    let rows = call.write(Flush::Later).await.map_err(Failure::into_read_error)?;
    let Some((end, events)) = rows.split_last() else { return Ok(LogReply::NoSuchGroup) };
    let leased = |row: &Row| Ok::<_, Error>((logged(row)?, row.column::<i32>(5)?.cast_unsigned()));
    Ok(LogReply::Leased(Leased {
        event: events.first().map(leased).transpose()?,
        lost: end.count(7)?,
        more: end.column::<Option<bool>>(8)?.unwrap_or(false),
    }))
}

async fn trim(database: &Database, trim: Trim) -> Result<LogReply, Error> {
    let (below, before) = (bigint(trim.below), millis(trim.logged_before));
    let (events, bytes) =
        (bigint(trim.limit.events.min(MAX_TRIM_EVENTS)), bigint(trim.limit.bytes));
    let call = database.call("trim", &[&below, &before, &trim.spare_needed, &events, &bytes]);
    let rows = call.write(Flush::Later).await.map_err(Failure::into_write_error)?;
    let dropped = only(&rows)?;
    Ok(LogReply::Trimmed(LogSize { events: dropped.count(0)?, bytes: dropped.count(1)? }))
}

/// Reads a row of the type `ttl_logged`.
fn logged(row: &Row) -> Result<Logged, Error> {
    Ok(Logged {
        number: row.count(0)?,
        logged_at: row.time(1)?,
        deadline: row.time(2)?,
        key: Key::new(row.column::<&[u8]>(3)?),
        value: row.column::<Option<&[u8]>>(4)?.map(Bytes::copy_from_slice),
    })
}
