//! Real Redis servers for tests and benchmarks, and proxies that break the network or set the time.

#![allow(dead_code, unused_imports, reason = "each program that includes this uses a part of it")]

mod clock;
mod cluster;
mod monitor;
mod proxy;
mod sentinel;
mod server;

pub(crate) use self::{
    clock::{ClockProxy, FAR_FUTURE},
    cluster::{Cluster, wait_until},
    sentinel::Sentinels,
};
pub(crate) use self::{monitor::Monitor, proxy::Proxy, server::Server};
