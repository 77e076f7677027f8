//! Real Redis servers for tests and benchmarks, and a proxy that makes the way to one fail.

#![allow(dead_code, unused_imports, reason = "each program that includes this uses a part of it")]

mod cluster;
mod proxy;
mod sentinel;
mod server;

pub(crate) use self::{
    cluster::{Cluster, wait_until},
    sentinel::Sentinels,
};
pub(crate) use self::{proxy::Proxy, server::Server};
