//! The tests of `store::Redis`, on real servers that they start and stop.

mod access;
mod atomics;
mod backpressure;
mod callers;
mod conformance;
mod counters;
mod credentials;
mod event_costs;
mod events;
mod events_across_instances;
mod format;
mod get_many;
mod groups;
#[path = "../support/idle.rs"]
mod idle;
#[path = "../support/tiers.rs"]
mod instance;
mod keepalive;
#[path = "../support/layers.rs"]
mod layers;
mod leases;
mod loading;
mod model;
mod native;
mod notifications;
mod operating;
mod other_programs;
mod outages;
mod polling;
mod prefixes;
#[path = "../support/pressure.rs"]
#[allow(dead_code, reason = "the rest needs the layer's clock")]
mod pressure;
mod races;
mod rig;
mod runtimes;
mod servers;
#[path = "../support/shared.rs"]
mod shared;
mod streams;
#[path = "../support/redis/mod.rs"]
mod support;
mod tags;
mod tiers;
mod time_rules;
#[cfg(feature = "redis-tls")]
mod tls;
