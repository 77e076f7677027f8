//! The event log. The events are rows. The groups are rows too, and are kept in memory.

mod group;
mod log;
mod reading;

pub(super) use self::{log::Log, reading::Unread};
