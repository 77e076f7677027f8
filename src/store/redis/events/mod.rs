//! Expiry events, and the server's own keyspace notifications.

mod claimer;
pub(super) mod log;
mod notifications;
mod subscriber;

pub use self::notifications::Notifications;
pub(super) use self::{claimer::Claimer, subscriber::subscribe};
