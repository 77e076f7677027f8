//! Explores the interleavings of the key locks with loom, on their real source.
//!
//! This crate takes the names `parking_lot` and `tokio`, so that the source gets the stand-ins of
//! [`shims`]. `LOOM_MAX_PREEMPTIONS=5` explores further.

extern crate parking_lot as real_parking_lot;
extern crate self as parking_lot;
extern crate self as tokio;
extern crate tokio as real_tokio;

mod interleavings;
#[path = "../../src/sync/locks.rs"]
#[allow(dead_code)]
mod locks;
#[path = "../../src/sync/shards.rs"]
#[allow(dead_code)]
mod shards;
mod shims;

use tower_ttl::protocol;

use self::{
    shards::Shards,
    shims::{MappedMutexGuard, Mutex, MutexGuard, runtime, sync, time},
};
