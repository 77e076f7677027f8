use tower_ttl::{store::Memory, testing::conformance::Suite};

use crate::rig::{Folders, tiers};

#[tokio::test(flavor = "multi_thread")]
async fn disk() {
    let folders = Folders::default();
    Suite::new(async |_| folders.fresh().await).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_in_front_of_disk() {
    let folders = Folders::default();
    Suite::new(async |time| tiers(time, Memory::new(), folders.fresh().await)).run().await;
}
