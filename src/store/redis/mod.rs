//! The Redis store. Each part uses only those above it in this list:
//!
//! - `buckets` and `layout` name the keys on the server.
//! - `transport` gets a command to the right server, and knows nothing of entries.
//! - `commands` has the operations on entries, and calls the scripts in `lua/`.
//! - `events` turns expired entries into events, and delivers them.
//! - `tracking` reports changes, for the copies that a `Fanout` keeps.
//! - `health` pings the servers and asks for their size.
//! - `service` dispatches requests to those four. `connect` makes one, and runs the `checks`.

#[cfg(feature = "redis-cluster")]
mod buckets;
mod builder;
mod checks;
mod commands;
mod connect;
mod events;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod health;
mod layout;
mod service;
mod tracking;
mod transport;

pub use self::{
    builder::RedisBuilder, events::Notifications, service::Redis, transport::RedisCredentials,
};
