//! Subscribers, groups and trimming, written once over any [event log](crate::protocol::LogOp).
//!
//! A native store, such as Redis, delivers its events itself.

mod listener;
mod log;
mod member;
mod memory;
mod pacing;
mod trim;

use std::sync::Arc;

use self::log::groups_in;
pub(crate) use self::{log::EventLog, trim::Trimmer};
pub use self::{memory::MemoryLog, pacing::RepeatPacing};
use crate::protocol::{Error, Expirations, GroupInfo, Key, LogOp, LogReply, Subscription};

pub(crate) async fn subscribe(
    log: Arc<EventLog>,
    subscription: Subscription,
) -> Result<Expirations, Error> {
    match subscription.group_key() {
        Some(group) => member::join(log, group, &subscription).await,
        None => listener::listen(log, subscription.prefix).await,
    }
}

/// The groups that subscribe to `prefix`, or to a part of it.
pub(crate) async fn groups(log: &EventLog, prefix: &Key) -> Result<Vec<GroupInfo>, Error> {
    let groups = groups_in(&log.status().await?);
    Ok(groups.into_iter().filter(|group| group.prefix.starts_with(prefix)).collect())
}

/// Removes the group that `subscription` would join, and gives whether it existed.
pub(crate) async fn delete_group(
    log: &EventLog,
    subscription: &Subscription,
) -> Result<bool, Error> {
    let Some(group) = subscription.group_key() else { return Ok(false) };
    Ok(matches!(log.call(LogOp::DeleteGroup { group }).await?, LogReply::Done))
}
