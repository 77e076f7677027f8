//! The event log of a bucket: its entries, and the commands on it.

use std::{collections::HashMap, fmt};

use bytes::Bytes;
use redis::FromRedisValue;

use crate::{
    protocol::{Error, Expired, Timestamp},
    store::redis::{commands::Commands, transport::Effect},
    telemetry::events_lost,
};

/// The id of an event in a log: when it was logged, and how many there have been.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) struct Position(u64, pub(super) u64);

impl FromRedisValue for Position {
    fn from_redis_value(id: redis::Value) -> Result<Self, redis::ParsingError> {
        let id = String::from_redis_value(id)?;
        let parts = id
            .split_once('-')
            .and_then(|(at, count)| Some(Self(at.parse().ok()?, count.parse().ok()?)));
        Ok(parts.ok_or("not a stream id")?)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

pub(crate) type Fields = HashMap<String, Bytes>;
pub(super) type Batch = Vec<Result<Expired, Error>>;

/// Every bucket, starting after `last`.
pub(super) fn in_turn(last: usize, buckets: usize) -> impl Iterator<Item = usize> {
    (1..=buckets).map(move |step| (last + step) % buckets)
}

pub(crate) fn event(mut fields: Fields) -> Result<Expired, Error> {
    let mut text = |name: &str| String::from_utf8(fields.remove(name)?.into()).ok();
    let (id, deadline) = (text("id"), text("deadline").and_then(|millis| millis.parse().ok()));
    let (Some(id), Some(deadline), Some(key)) = (id, deadline, fields.remove("key")) else {
        return Err(Error::damaged("an event in the log"));
    };
    Ok(Expired::new(id, key.into(), Timestamp::from_millis(deadline), fields.remove("value")))
}

/// The last event in the log of `bucket`.
pub(super) async fn head(commands: &Commands, bucket: usize) -> Result<Position, Error> {
    let read = ("HGET", commands.layout.own_key(bucket, "settings", b""), "head");
    let head: Option<_> = commands.router.query(bucket, read, Effect::Repeatable).await?;
    Ok(head.unwrap_or_default())
}

/// The bytes of an event's key and value.
pub(super) fn size(fields: &Fields) -> usize {
    let recorded = fields.get("size").and_then(|size| str::from_utf8(size).ok()?.parse().ok());
    recorded.unwrap_or_else(|| fields.values().map(Bytes::len).sum())
}

/// The events of `page`, with the large values that are kept apart from the log. An event whose value
/// has been trimmed meanwhile is lost.
pub(super) async fn with_values(
    commands: &Commands,
    bucket: usize,
    page: Vec<(Position, Fields)>,
) -> Result<Batch, Error> {
    let apart = page.iter().filter(|(_, fields)| fields.contains_key("apart"));
    let ids = Vec::from_iter(apart.map(|(position, _)| position.to_string()));
    let mut values = Vec::<Option<Bytes>>::new();
    if !ids.is_empty() {
        let keys = ids.iter().map(|id| commands.layout.own_key(bucket, "event:", id.as_bytes()));
        let read = ("MGET", Vec::from_iter(keys));
        values = commands.router.query(bucket, read, Effect::Repeatable).await?;
    }
    let mut values = values.into_iter();
    let events = page.into_iter().map(|(_, mut fields)| {
        if fields.contains_key("apart") {
            let value = values.next().flatten().ok_or_else(|| events_lost(Some(1)))?;
            fields.insert("value".into(), value);
        }
        event(fields)
    });
    Ok(events.collect())
}
