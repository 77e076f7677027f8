//! Places to keep values. Put a [`TtlLayer`](crate::TtlLayer) around one to make them expire.
//!
//! The manual [compares the stores](crate::manual::stores), and shows how to
//! [write your own](crate::manual::writing_a_store).

mod any;
#[cfg(feature = "disk")]
mod disk;
mod fanout;
mod layers;
mod memory;
#[cfg(feature = "object-store")]
mod object;
mod open;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
#[cfg(any(feature = "postgres-tls", feature = "redis-tls"))]
mod tls;

pub use any::AnyStore;
#[cfg(feature = "disk")]
pub use disk::Disk;
pub use fanout::Fanout;
pub use layers::{Codec, CodecLayer, Encoded, PrefixLayer, Prefixed};
pub use memory::{Memory, WhenFull};
#[cfg(feature = "object-store")]
pub use object::{ObjectLayer, ObjectService};
pub use open::open;
#[cfg(feature = "postgres")]
pub use postgres::{Postgres, PostgresBuilder};

/// Parts of an event log, for those who write a store.
pub mod event_log {
    pub use crate::events::{MemoryLog, RepeatPacing};
}

#[cfg(feature = "redis")]
pub use self::redis::{Notifications, Redis, RedisBuilder, RedisCredentials};

#[cfg(all(any(test, fuzzing), feature = "disk"))]
pub(crate) use self::disk::fuzz::check as fuzz_disk;
#[cfg(all(any(test, fuzzing), feature = "object-store"))]
pub(crate) use self::object::fuzz as fuzz_objects;
#[cfg(all(any(test, fuzzing), feature = "postgres"))]
pub(crate) use self::postgres::fuzz as fuzz_postgres;
#[cfg(all(any(test, fuzzing), feature = "redis"))]
pub(crate) use self::redis::fuzz::check as fuzz_redis;
