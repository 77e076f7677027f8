use tower_ttl::{store::Memory, testing::conformance::Suite};

use crate::{
    layers::{encoded, prefixed},
    rig::{Folders, tiers},
};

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

#[tokio::test(flavor = "multi_thread")]
async fn a_prefix_on_disk() {
    let folders = Folders::default();
    Suite::new(async |_| prefixed(folders.fresh().await)).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_codec_on_disk() {
    let folders = Folders::default();
    Suite::new(async |_| encoded(folders.fresh().await)).run().await;
}
