//! Concurrency tools that the layer, the stores and the client share.

#[cfg(any(feature = "object-store", feature = "postgres", feature = "redis"))]
mod background;
#[cfg(any(feature = "disk", feature = "postgres", feature = "redis"))]
mod backlog;
mod detach;
mod eager;
mod locks;
#[cfg(any(feature = "disk", feature = "postgres", feature = "redis"))]
mod portable_sleep;
mod priority;
#[cfg(any(feature = "disk", feature = "postgres"))]
mod readiness;
mod shards;
mod throttle;

#[cfg(any(feature = "object-store", feature = "postgres", feature = "redis"))]
pub(crate) use background::{Background, Supervisor};
#[cfg(any(feature = "disk", feature = "postgres", feature = "redis"))]
pub(crate) use backlog::{Backlog, Share};
pub(crate) use detach::{Detached, Progress, catch_panic, detach};
pub(crate) use eager::{Eager, Started};
pub(crate) use locks::{KeyLock, KeyLocks};
#[cfg(feature = "redis")]
pub(crate) use portable_sleep::portable_sleep;
pub(crate) use priority::{Priority, Turns};
#[cfg(any(feature = "disk", feature = "postgres"))]
pub(crate) use readiness::Readiness;
pub(crate) use shards::Shards;
pub(crate) use throttle::{Sweeping, Throttle};
