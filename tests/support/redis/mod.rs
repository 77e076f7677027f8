//! Real Redis servers for tests and benchmarks, and a proxy that makes the way to one fail.

#![allow(dead_code, unused_imports, reason = "each program that includes this uses a part of it")]

mod proxy;
mod server;

pub(crate) use self::{proxy::Proxy, server::Server};
