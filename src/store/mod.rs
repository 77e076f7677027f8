//! Places to keep values. Put a [`TtlLayer`](crate::TtlLayer) around one to make them expire.
//!
//! The manual [compares the stores](crate::manual::stores), and shows how to
//! [write your own](crate::manual::writing_a_store).

#[cfg(feature = "disk")]
mod disk;
mod fanout;
mod layers;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;

#[cfg(feature = "disk")]
pub use disk::Disk;
pub use fanout::Fanout;
pub use layers::{Codec, CodecLayer, Encoded, PrefixLayer, Prefixed};
pub use memory::{Memory, WhenFull};
#[cfg(feature = "postgres")]
pub use postgres::{Postgres, PostgresBuilder};

pub use crate::events::{MemoryLog, RepeatPacing};

#[cfg(feature = "redis")]
pub use self::redis::{Notifications, Redis, RedisBuilder};

#[cfg(all(any(test, fuzzing), feature = "disk"))]
pub(crate) use self::disk::fuzz::check as fuzz_disk;
#[cfg(all(any(test, fuzzing), feature = "redis"))]
pub(crate) use self::redis::fuzz::check as fuzz_redis;
