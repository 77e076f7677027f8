//! Real Redis servers for tests and benchmarks, and proxies that break the network or set the time.

#![allow(dead_code, unused_imports, reason = "each program that includes this uses a part of it")]

mod clock;
mod cluster;
mod proxy;
mod sentinel;
mod server;

pub(crate) use self::{
    clock::{ClockProxy, FAR_FUTURE},
    cluster::{Cluster, wait_until},
    sentinel::Sentinels,
};
pub(crate) use self::{proxy::Proxy, server::Server};
