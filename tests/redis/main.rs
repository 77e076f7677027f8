//! The tests of `store::Redis`, on real servers that they start and stop.

mod conformance;
#[path = "../support/redis/mod.rs"]
mod support;
