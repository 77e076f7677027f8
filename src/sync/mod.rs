//! Concurrency tools that the layer, the stores and the client share.

#[cfg(any(feature = "object-store", feature = "postgres", feature = "redis"))]
mod background;
#[cfg(any(feature = "postgres", feature = "redis"))]
mod backlog;
mod detach;
mod eager;
mod locks;
mod priority;
mod ramp;
mod shards;
mod throttle;

#[cfg(feature = "redis")]
pub(crate) use background::portable_sleep;
#[cfg(any(feature = "object-store", feature = "postgres", feature = "redis"))]
pub(crate) use background::{Background, Supervisor};
#[cfg(any(feature = "postgres", feature = "redis"))]
pub(crate) use backlog::{Backlog, Share};
pub(crate) use detach::{Detached, Progress, catch_panic, detach};
pub(crate) use eager::{Eager, Started};
pub(crate) use locks::{KeyLock, KeyLocks};
pub(crate) use priority::{Priority, Turns};
pub(crate) use shards::Shards;
pub(crate) use throttle::{Hold, Sweeping, Throttle};
