//! The tests of `store::Redis`, on real servers that they start and stop.

mod access;
mod callers;
mod conformance;
mod events;
mod events_across_instances;
mod format;
#[path = "../support/layers.rs"]
mod layers;
mod model;
mod native;
mod notifications;
mod other_programs;
mod outages;
mod prefixes;
mod races;
mod rig;
mod runtimes;
mod servers;
mod streams;
#[path = "../support/redis/mod.rs"]
mod support;
mod time_rules;
#[cfg(feature = "redis-tls")]
mod tls;
