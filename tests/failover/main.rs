//! The tests of `store::Redis` on a Cluster and through Sentinel, on real servers that they start
//! and stop.

mod cluster;
#[path = "../support/idle.rs"]
mod idle;
#[path = "../support/tiers.rs"]
mod instance;
mod layouts;
mod load;
mod lost_replies;
mod model;
mod moves;
mod operating;
mod outages;
mod read_through;
mod rig;
mod runtimes;
mod sentinel;
#[path = "../support/redis/mod.rs"]
mod support;
mod tiers;
