//! Random histories, checked against a simple model.

#[path = "../support/model/mod.rs"]
mod driver;

use std::sync::{Arc, mpsc};

use tokio::sync::Mutex;
use tower::{ServiceExt, service_fn};
use tower_ttl::{
    Request,
    protocol::{Op, Store},
    store::{Disk, Memory},
};

use self::driver::check;
use crate::rig::{Folders, tiers};

const SEEDS: u64 = 12;

/// Paused time jumps ahead whenever the runtime waits for the store's thread, unless a blocking
/// task is running. This one runs until the result is dropped.
pub(crate) fn hold_time() -> mpsc::Sender<()> {
    let (hold, held) = mpsc::channel();
    tokio::task::spawn_blocking(move || held.recv());
    hold
}

/// A dropped `Clear` is still committed, before any later write. The model takes a dropped call to
/// be over before the next read too, so here later calls wait for it.
fn settling(disk: Disk) -> impl Store {
    let clearing = Arc::new(Mutex::new(()));
    service_fn(move |request: Request| {
        let (disk, clearing) = (disk.clone(), Arc::clone(&clearing));
        async move {
            let turn = clearing.lock_owned().await;
            if matches!(request.op, Op::Clear { .. }) {
                let clear = async move { (disk.oneshot(request).await, turn).0 };
                return tokio::spawn(clear).await.unwrap();
            }
            drop(turn);
            disk.oneshot(request).await
        }
    })
}

#[tokio::test(start_paused = true)]
async fn disk_follows_the_model() {
    let (folders, _time) = (Folders::default(), hold_time());
    check(SEEDS, async |targets| targets.add(settling(folders.fresh().await))).await;
}

#[tokio::test(start_paused = true)]
async fn memory_in_front_of_disk_follows_the_model() {
    let (folders, _time) = (Folders::default(), hold_time());
    check(SEEDS, async |targets| {
        tiers(
            targets.clock(),
            targets.add(Memory::new()),
            targets.add(settling(folders.fresh().await)),
        )
    })
    .await;
}
