//! A disk that is really full. `.ci/run` mounts a small volume for it.

use std::env;

use tempfile::TempDir;
use tower_ttl::{Error, Kv};

use crate::rig::{Rig, SECOND, TTL, clock, noise, stored};

/// Writes until the disk is full, and gives how many values there was room for.
async fn fill(kv: &Kv, round: u32) -> usize {
    for count in 0..10_000 {
        let value = noise(0, 1000);
        if let Err(error) = kv.set(format!("{count}/{round}"), value).await {
            assert!(matches!(error, Error::Full), "{error:?}");
            return count;
        }
    }
    panic!("the volume is not small");
}

#[tokio::test]
#[ignore = "needs DISK_SMALL_VOLUME"]
async fn a_store_that_keeps_its_disk_full_still_deletes_and_reclaims() {
    let dir = TempDir::new_in(env::var("DISK_SMALL_VOLUME").unwrap()).unwrap();
    let rig = Rig { dir, clock: clock() };
    let disk = rig.disk().await;
    let kv = rig.over(&disk);
    let room = fill(&kv, 0).await;
    for oldest in 0..room {
        assert!(kv.delete(format!("{oldest}/0")).await.unwrap());
        fill(&kv, oldest as u32 + 1).await;
    }
    rig.clock.advance(TTL + SECOND);
    kv.sweep().await.unwrap();
    assert_eq!(stored(&disk).await, 0);
    assert!(fill(&kv, 0).await > room / 3);
}
