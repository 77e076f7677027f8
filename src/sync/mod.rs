//! Concurrency tools that the layer, the stores and the client share.

#[cfg(any(feature = "redis-cluster", feature = "redis-sentinel"))]
mod background;
mod detach;
mod eager;
mod locks;
mod shards;

#[cfg(any(feature = "redis-cluster", feature = "redis-sentinel"))]
pub(crate) use background::Background;
pub(crate) use detach::{Detached, Progress, detach};
pub(crate) use eager::Eager;
pub(crate) use locks::{KeyLock, KeyLocks};
pub(crate) use shards::Shards;
