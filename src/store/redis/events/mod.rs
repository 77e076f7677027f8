//! Expiry events, and the server's own keyspace notifications.

mod backfill;
mod claimer;
mod groups;
mod listener;
pub(super) mod log;
mod member;
mod notifications;
mod periods;
mod subscriber;
mod trimmer;
mod wakeups;

pub use self::notifications::Notifications;
pub(super) use self::{
    claimer::Claimer,
    groups::{delete_group, groups},
    subscriber::subscribe,
};
