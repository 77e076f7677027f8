//! The Redis store. Each part uses only those above it in this list:
//!
//! - `buckets` and `layout` name the keys on the server.
//! - `transport` gets a command to the right server, and knows nothing of entries.
//! - `commands` has the operations on entries, and calls the scripts in `lua/`.
//! - `events` turns expired entries into events, and delivers them.
//! - `tracking` reports changes, for the copies that a `Fanout` keeps.
//! - `service` dispatches requests to those three, and `builder` connects.

#[cfg(feature = "redis-cluster")]
mod buckets;
mod builder;
mod checks;
mod commands;
mod events;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod layout;
mod service;
mod tracking;
mod transport;

pub use self::{builder::RedisBuilder, events::Notifications, service::Redis};
