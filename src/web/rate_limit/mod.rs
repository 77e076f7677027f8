//! Middleware that admits a number of requests from each caller in each window.
//!
//! The counts are in a [`Kv`](crate::Kv), so one limit holds over all the instances that share a
//! store. Unlike tower's own `RateLimitLayer`, it counts each caller apart, and refuses rather than
//! waits. See [`RateLimitLayer`].

mod future;
mod layer;
mod limiter;
mod peer;
mod policy;
mod service;

pub use self::{future::ResponseFuture, layer::RateLimitLayer, service::RateLimit};
