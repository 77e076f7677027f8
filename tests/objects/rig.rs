//! A layer on a store in memory, with a clock that the test moves.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::{ObjectStore, memory::InMemory, path::Path};
use tokio::sync::Mutex;
use tower::{BoxError, Layer};
use tower_ttl::{
    ByteStream, Expiry, Kv, TtlLayer,
    store::{Memory, ObjectLayer},
    testing::{Faulty, ManualClock},
};

pub(crate) type Checked = Result<(), BoxError>;

/// The default.
pub(crate) const GRACE: Duration = Duration::from_secs(600);
pub(crate) const OBJECT: usize = 1 << 10;

/// Held by the tests that run in real time, and by those that would take the processor from them.
pub(crate) static ALONE: Mutex<()> = Mutex::const_new(());

pub(crate) struct Rig {
    pub(crate) objects: Arc<dyn ObjectStore>,
    pub(crate) store: Faulty<Memory>,
    pub(crate) clock: ManualClock,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::on(Arc::new(InMemory::new()))
    }

    pub(crate) fn on(objects: Arc<dyn ObjectStore>) -> Self {
        Self {
            objects,
            store: Faulty::new(Memory::new()),
            clock: ManualClock::new(SystemTime::now()),
        }
    }

    /// An instance whose values are permanent by default.
    pub(crate) fn instance(&self) -> Kv {
        let objects = ObjectLayer::new(Arc::clone(&self.objects)).object_size(OBJECT as u32);
        let layer = TtlLayer::new(Expiry::Never).clock(self.clock.clone());
        Kv::new(layer.layer(objects.layer(self.store.clone())))
    }

    /// Lets enough time and passes go by to delete all that is unused.
    pub(crate) async fn reclaim(&self, kv: &Kv) {
        for _ in 0..2 {
            self.clock.advance(GRACE);
            kv.sweep().await.unwrap();
        }
    }

    pub(crate) async fn count(&self) -> usize {
        paths(&*self.objects).await.len()
    }
}

pub(crate) async fn paths(objects: &dyn ObjectStore) -> Vec<Path> {
    let listed = objects.list(None).map_ok(|object| object.location);
    let mut paths: Vec<Path> = listed.try_collect().await.unwrap();
    paths.sort();
    paths
}

pub(crate) fn noise(seed: u64, len: usize) -> Bytes {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}

pub(crate) fn body(bytes: impl Into<Bytes>) -> ByteStream {
    bytes.into().into()
}
