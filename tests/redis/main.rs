//! The tests of `store::Redis`, on real servers that they start and stop.

mod conformance;
mod events;
mod events_across_instances;
mod notifications;
#[path = "../support/redis/mod.rs"]
mod support;
