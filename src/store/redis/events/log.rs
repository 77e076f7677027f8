//! The event log of a bucket: its entries, and the commands on it.

use std::{collections::HashMap, fmt, sync::Arc};

use bytes::Bytes;
use redis::FromRedisValue;

use crate::{
    protocol::{Error, Expired, Key, Timestamp},
    store::redis::{
        commands::{
            Commands,
            script::{self, Invocation},
        },
        transport::Effect,
    },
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

/// Starts a call of `lease.lua`.
pub(super) fn lease(commands: &Commands, bucket: usize, group: &Key) -> Invocation {
    let keys = ["log", "settings"].map(|kind| commands.layout.own_key(bucket, kind, b""));
    Invocation::new(&script::LEASE, bucket, 2).arg(&keys[..]).arg(group.as_bytes())
}

/// Makes `event` one that a member of `group` has to acknowledge.
pub(super) fn leased(
    event: Expired,
    commands: &Arc<Commands>,
    bucket: usize,
    group: &Key,
    position: Position,
) -> Expired {
    let (commands, group) = (Arc::downgrade(commands), group.clone());
    event.leased(1, move || {
        let (commands, group) = (commands.upgrade(), group.clone());
        async move {
            let commands = commands.ok_or(Error::Closed)?;
            let log = commands.layout.own_key(bucket, "log", b"");
            let ack = ("XACK", log, group.as_bytes(), position.to_string());
            commands.router.query(bucket, ack, Effect::Repeatable).await
        }
    })
}
