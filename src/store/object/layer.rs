use std::{sync::Arc, time::Duration};

use object_store::ObjectStore;
use tower_layer::Layer;

use super::{ObjectService, bucket::Settings};
use crate::protocol::{BoxStore, Store};

/// Keeps streams in an object store, such as S3, GCS, Azure or a folder. Their keys and deadlines,
/// and all plain values, stay in the store below.
///
/// ```
/// use std::{sync::Arc, time::Duration};
/// use object_store::memory::InMemory;
/// use tower::ServiceBuilder;
/// use tower_ttl::{ByteStream, Kv, TtlLayer, store::{Memory, ObjectLayer}};
///
/// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
/// let kv = Kv::new(
///     ServiceBuilder::new()
///         .layer(TtlLayer::new(Duration::from_secs(3600)))
///         .layer(ObjectLayer::new(Arc::new(InMemory::new())))
///         .service(Memory::new()),
/// );
/// kv.set_stream("report", ByteStream::from(bytes::Bytes::from("hello"))).await?;
/// assert_eq!(kv.require("report").await?, "hello");
/// # Ok(()) }
/// ```
///
/// A background task deletes a stream's objects once no live key names it and its
/// [`grace`](Self::grace) has passed. It deletes only in `tower-ttl/<id>/`, whose id is kept in the store
/// below. So that store must be as durable as the files, and every instance on it needs this layer.
/// `docs/files.md` has the details.
#[derive(Clone, Debug)]
pub struct ObjectLayer(Settings);

impl ObjectLayer {
    /// A layer that keeps streams in `objects`.
    pub fn new(objects: Arc<dyn ObjectStore>) -> Self {
        Self(Settings { objects, grace: Duration::from_secs(600), object_size: 8 << 20 })
    }

    /// Sets for how long objects outlast their last key, so that downloads can finish. The default is ten
    /// minutes, and the least a second. An upload or a download may stall for three quarters of it.
    #[must_use]
    pub fn grace(mut self, grace: Duration) -> Self {
        self.0.grace = grace.max(Duration::from_secs(1));
        self
    }

    /// Sets the size of the objects that a stream is cut into. The default is 8 MiB, and the least 1 KiB.
    /// An upload keeps up to five of them in memory.
    #[must_use]
    pub fn object_size(mut self, bytes: u32) -> Self {
        self.0.object_size = bytes.max(1 << 10).into();
        self
    }
}

impl<S: Store> Layer<S> for ObjectLayer {
    type Service = ObjectService;

    fn layer(&self, store: S) -> ObjectService {
        ObjectService::new(BoxStore::new(store), self.0.clone())
    }
}
