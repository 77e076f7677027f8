use std::{cell::RefCell, time::Duration};

use tempfile::TempDir;
use tower::Layer;
use tower_ttl::{
    Expiry, TtlLayer,
    store::{Disk, Fanout, Memory},
    testing::conformance::Suite,
};

#[derive(Default)]
struct Folders(RefCell<Vec<TempDir>>);

impl Folders {
    async fn fresh(&self) -> Disk {
        let dir = TempDir::new().unwrap();
        let disk = Disk::open(&dir).await.unwrap();
        self.0.borrow_mut().push(dir);
        disk
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn disk() {
    let folders = Folders::default();
    Suite::new(async |_| folders.fresh().await).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_in_front_of_disk() {
    let folders = Folders::default();
    Suite::new(async |time| {
        let front = TtlLayer::new(Expiry::Never).max_ttl(Duration::from_secs(1)).clock(time);
        Fanout::new()
            .target("memory", front.layer(Memory::new()))
            .target("disk", folders.fresh().await)
            .repair()
    })
    .run()
    .await;
}
