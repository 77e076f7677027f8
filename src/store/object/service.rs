//! The layer's service, and which code serves each operation.

use std::{
    fmt,
    sync::{Arc, Once, OnceLock},
    task::{Context, Poll},
};

use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tokio::runtime::Handle;
use tower_layer::Layer;
use tower_service::Service;

use super::{
    bucket::{Bucket, Settings},
    ledger::Ledger,
    reclaim, requests,
    values::{decode, encode},
};
use crate::{
    TtlLayer,
    protocol::{
        BoxStore, Capabilities, Error, Expiry, Hello, Kind, Op, OpKind, OpSet, Request, Response,
        SharedClock,
    },
    sync::{Background, Supervisor},
};

/// The layer above builds the other two. Its `take` removes a stream only once it has read it, and its
/// `clear` spares this layer's own entries.
const ANSWERED: OpSet = OpSet::ALL.without(&[OpKind::Take, OpKind::Clear]);

/// A store whose streams are in an object store. [`ObjectLayer`](super::ObjectLayer) makes it.
///
/// It is always ready: each request waits for the store below itself.
#[derive(Clone)]
pub struct ObjectService(Arc<Shared>);

/// What the clones of a service share.
struct Shared {
    store: BoxStore,
    settings: Settings,
    /// Made for the first request, which brings the clock of the layer above.
    bucket: OnceLock<Arc<Bucket>>,
    started: Once,
    supervisor: Supervisor,
    reclaimer: Background,
}

impl ObjectService {
    pub(super) fn new(store: BoxStore, settings: Settings) -> Self {
        let (supervisor, reclaimer) = Default::default();
        let (bucket, started) = (OnceLock::new(), Once::new());
        Self(Arc::new(Shared { store, settings, bucket, started, supervisor, reclaimer }))
    }
}

impl Shared {
    fn bucket(&self, clock: Option<SharedClock>) -> &Arc<Bucket> {
        let bucket = self.bucket.get_or_init(|| {
            let clock = clock.unwrap_or_default();
            let layer = TtlLayer::new(Expiry::Never).shared_clock(clock.clone());
            let ledger = Ledger(layer.layer(self.store.clone()));
            Arc::new(Bucket { settings: self.settings.clone(), ledger, clock })
        });
        if Handle::try_current().is_ok() {
            self.started.call_once(|| {
                let bucket = Arc::downgrade(bucket);
                self.reclaimer
                    .start(&self.supervisor, move || reclaim::keep_reclaiming(bucket.clone()));
            });
            self.supervisor.resume();
        }
        bucket
    }

    async fn serve(self: Arc<Self>, mut request: Request) -> Result<Response, Error> {
        if let Op::Hello(Hello { clock, .. }) = request.op {
            let mut ours = Capabilities::new(Kind::Native(ANSWERED));
            ours.streams = true;
            ours.clock = clock.map(|clock| self.bucket(Some(clock)).clock.clone());
            return Ok(ours.into());
        }
        let bucket = self.bucket(None);
        let answer = match request.op {
            Op::Upload { body, .. } => {
                return Box::pin(requests::upload(bucket, body, &request.extensions)).await;
            }
            Op::Set { .. } | Op::Delete { .. } | Op::Expire { .. } | Op::Atomic(_) => {
                Box::pin(requests::write(bucket, request)).await?
            }
            Op::Copy { ref from, .. } | Op::Move { ref from, .. } => {
                Box::pin(requests::transfer(bucket, from.clone(), request)).await?
            }
            Op::Increment { ref key, .. } => {
                Box::pin(requests::increment(bucket, key.clone(), request)).await?
            }
            Op::Sweep => {
                Box::pin(reclaim::pass(bucket)).await?;
                bucket.ledger.send(request).await?
            }
            Op::Close => {
                self.reclaimer.stop();
                bucket.ledger.send(request).await?
            }
            _ if !ANSWERED.contains(request.op.describe().kind) => Response::Unsupported,
            _ => {
                request.op = request.op.map_payloads(encode)?;
                bucket.ledger.send(request).await?
            }
        };
        let bucket = Arc::clone(bucket);
        answer.map_payloads(move |stored| decode(&bucket, stored))
    }
}

impl Service<Request> for ObjectService {
    type Response = Response;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Response, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        Arc::clone(&self.0).serve(request).boxed()
    }
}

impl fmt::Debug for ObjectService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ObjectService")
            .field("grace", &self.0.settings.grace)
            .finish_non_exhaustive()
    }
}
