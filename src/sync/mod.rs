//! Concurrency tools that the layer, the stores and the client share.

mod detach;
mod eager;
mod locks;
mod shards;

pub(crate) use detach::{Detached, Progress, detach};
pub(crate) use eager::Eager;
pub(crate) use locks::{KeyLock, KeyLocks};
pub(crate) use shards::Shards;
