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

pub(crate) use self::{log::EventLog, trim::Trimmer};
pub use self::{memory::MemoryLog, pacing::RepeatPacing};
use crate::protocol::{Error, Expirations, Subscription};

pub(crate) async fn subscribe(
    log: Arc<EventLog>,
    subscription: Subscription,
) -> Result<Expirations, Error> {
    match subscription.group_key() {
        Some(group) => member::join(log, group, &subscription).await,
        None => listener::listen(log, subscription.prefix).await,
    }
}
