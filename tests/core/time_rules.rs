//! The Rust rules of time, against the vectors that the Lua rules pass too.

#[path = "../vectors/time.rs"]
mod vectors;

use std::convert::identity;

use tower_ttl::store::Memory;

#[tokio::test]
async fn memory_passes_the_vectors() {
    vectors::check(Memory::new(), vectors::clock(), false, identity).await;
}

/// Only a durable store skips small renewals.
#[cfg(feature = "disk")]
#[tokio::test]
async fn disk_passes_the_vectors() {
    let folder = tempfile::tempdir().unwrap();
    let disk = tower_ttl::store::Disk::open(folder.path()).await.unwrap();
    vectors::check(disk, vectors::clock(), true, identity).await;
}
