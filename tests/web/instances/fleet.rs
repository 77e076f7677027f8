//! Instances that share nothing but their store.

use std::{net::SocketAddr, sync::Arc};

use axum::Router;
use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tokio::{
    net::TcpListener,
    runtime::{Builder, Runtime},
};
use tower::Layer;
use tower_ttl::{Expiry, Kv, TtlLayer, protocol::Store};

use crate::rig::Site;

/// Gives each instance a layer and a connection of its own.
pub(super) struct Connect(Arc<dyn Fn() -> BoxFuture<'static, Kv> + Send + Sync>);

impl Connect {
    pub(super) fn new<F>(store: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Store> + Send + 'static,
    {
        let layered = |store: F::Output| Kv::new(TtlLayer::new(Expiry::Never).layer(store));
        Self(Arc::new(move || store().map(layered).boxed()))
    }
}

/// It has a runtime of its own. Dropping it ends every task where it stands, as a crash would.
struct Instance(Option<Runtime>);

impl Drop for Instance {
    fn drop(&mut self) {
        self.0.take().unwrap().shutdown_background();
    }
}

pub(super) struct Fleet {
    instances: Vec<Option<Instance>>,
    addresses: Vec<String>,
}

impl Fleet {
    pub(super) async fn start(connect: &Connect, app: impl Fn(Kv) -> Router) -> Self {
        let mut fleet = Self { instances: Vec::new(), addresses: Vec::new() };
        for _ in 0..3 {
            let runtime =
                Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
            let handle = runtime.handle().clone();
            fleet.instances.push(Some(Instance(Some(runtime))));
            let kv = handle.spawn(connect.0()).await.unwrap();
            let listener = handle.spawn(TcpListener::bind("127.0.0.1:0")).await.unwrap().unwrap();
            fleet.addresses.push(listener.local_addr().unwrap().to_string());
            let app = app(kv).into_make_service_with_connect_info::<SocketAddr>();
            handle.spawn(axum::serve(listener, app).into_future());
        }
        fleet
    }

    /// A new browser's view of each instance. They have one cookie jar.
    pub(super) fn browser(&self) -> [Site; 3] {
        let first = Site::at(self.addresses[0].parse().unwrap());
        std::array::from_fn(|index| Site {
            address: self.addresses[index].clone(),
            ..first.clone()
        })
    }

    pub(super) fn kill(&mut self, index: usize) {
        self.instances[index] = None;
    }
}
