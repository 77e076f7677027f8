//! The tests of `store::Postgres`, on real clusters that they start and stop.

mod access;
mod backpressure;
mod clock;
mod commits;
mod conformance;
mod event_log;
mod events;
#[path = "../support/eventually.rs"]
mod eventually;
mod format;
#[path = "../support/tiers.rs"]
mod instance;
mod instances;
mod listings;
mod model;
mod operating;
mod outages;
#[path = "../support/pressure.rs"]
#[allow(dead_code, reason = "the rest needs paused time")]
mod pressure;
#[path = "../support/redis/proxy.rs"]
#[allow(dead_code, reason = "the Redis tests use the rest")]
mod proxy;
#[path = "../support/events.rs"]
mod reading;
mod rig;
#[path = "../support/shared.rs"]
mod shared;
mod streams;
#[path = "../support/postgres/mod.rs"]
mod support;
#[cfg(feature = "postgres-tls")]
mod tls;

use self::support::Server;
