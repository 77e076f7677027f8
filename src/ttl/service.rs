use std::{
    fmt, mem,
    sync::Arc,
    task::{Context, Poll},
};

use tower::ServiceExt;
use tower_layer::Layer;
use tower_service::Service;

use super::{
    background::BackgroundTask,
    dispatch,
    engine::Read,
    fast::{self, ReadyStore},
    future::{ResponseFuture, State},
    layer::TtlLayer,
    observe::{self, Observer},
    startup::{Parts, Startup},
};
use crate::{
    protocol::{
        BoxStore, Error, Kind, MAX_VALUE_LEN, Op, Request, Response, Store, get_each, send,
    },
    sync::{Detached, Hold, Progress, detach},
};

/// A store whose entries expire. [`TtlLayer`] makes it, and [`Kv`](crate::Kv) is the easy way to
/// call it.
///
/// It is ready when its store is, and never holds that readiness while it waits for a key.
pub struct TtlService<S: Service<Request>> {
    inner: ReadyStore<S>,
    shared: Arc<Shared>,
}

/// What the clones of a service have in common. The service closes when the last one drops this.
#[repr(align(128))]
struct Shared {
    startup: Arc<Startup>,
    background: BackgroundTask,
}

impl Shared {
    /// `None` if a request has to start the service first, or finds it closed.
    #[inline]
    fn running_parts(&self) -> Option<&Arc<Parts>> {
        self.startup.parts().filter(|_| self.background.is_running())
    }

    fn close(&self) {
        self.background.close();
        if let Some(parts) = self.startup.parts() {
            parts.engine.log.close();
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.close();
    }
}

impl<S: Store> Layer<S> for TtlLayer {
    type Service = TtlService<S>;

    fn layer(&self, store: S) -> TtlService<S> {
        TtlService::new(store, self.clone())
    }
}

impl<S: Store> TtlService<S> {
    /// Wraps `store`, with the settings of `layer`.
    pub fn new(store: S, layer: TtlLayer) -> Self {
        let startup = Arc::new(Startup::new(BoxStore::new(store.clone()), layer));
        let background = BackgroundTask::default();
        background.start(&startup);
        Self { inner: ReadyStore::new(store), shared: Arc::new(Shared { startup, background }) }
    }

    /// The store.
    pub fn get_ref(&self) -> &S {
        &self.inner.store
    }

    /// The store.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.inner.store
    }

    /// The store.
    pub fn into_inner(self) -> S {
        self.inner.store
    }

    /// How many records and queued rechecks the service holds in memory. It is for tests.
    #[doc(hidden)]
    pub fn record_count(&self) -> usize {
        let count = |parts: &Arc<Parts>| parts.engine.index.len() + parts.sweeper.backlog_len();
        self.shared.startup.parts().map_or(0, count)
    }

    /// Takes a [short way](fast) if there is one.
    #[inline]
    fn route(&mut self, request: Request) -> State<S::Future> {
        if let Some(parts) = self.shared.running_parts() {
            if let Op::Get { key } = &request.op
                && parts.engine.reads_by_get(Read::Get)
                && !key.is_too_long()
            {
                let key = key.clone();
                return fast::read(parts, &mut self.inner, key, Read::Get, request).into();
            }
            self.shared.background.priority.give_way();
            if let Some(hold) = parts.engine.throttle.hold(|| request.op.describe().adds) {
                return self.wait_for_sweeper(Arc::clone(parts), hold, request).into();
            }
        }
        self.route_admitted(request)
    }

    #[inline]
    fn route_admitted(&mut self, mut request: Request) -> State<S::Future> {
        if let Some(parts) = self.shared.running_parts()
            && let Op::Set { key, value, .. } = &request.op
            && !parts.awaits_demand()
            && !key.is_too_long()
            && value.size() <= MAX_VALUE_LEN
            && let Some(locked) = fast::lock_set(&parts.engine, &mut request)
        {
            return fast::set(&parts.engine, &mut self.inner, locked, request).into();
        }
        self.route_in_full(request)
    }

    /// The write holds nothing while it waits for the sweeper, so that wait needs no task of its own.
    #[cold]
    fn wait_for_sweeper(
        &mut self,
        parts: Arc<Parts>,
        hold: Hold,
        request: Request,
    ) -> Detached<Response> {
        self.inner.release();
        let mut service = self.clone();
        Detached::Local(Box::pin(async move {
            parts.engine.throttle.wait(hold).await;
            drop(parts);
            // A place in the queue for a permit must not depend on the caller's polls.
            let write = async move {
                ResponseFuture::new(service.ready().await?.route_admitted(request)).await
            };
            detach(Progress::default(), write).await
        }))
    }

    /// Out of line, so that `call` stays small enough to be inlined into its caller.
    #[inline(never)]
    fn route_in_full(&mut self, request: Request) -> State<S::Future> {
        self.try_route(request).unwrap_or_else(|error| self.inner.answer(Err(error)).into())
    }

    fn try_route(&mut self, mut request: Request) -> Result<State<S::Future>, Error> {
        let Shared { startup, background } = &*self.shared;
        if matches!(request.op, Op::Close) {
            // The background task must end even if the store never answers.
            self.shared.close();
        } else if !background.is_running() {
            if background.is_closed() {
                return Err(Error::Closed);
            }
            background.start(startup);
        }
        request.check_limits()?;
        if matches!(request.op, Op::Hello(_)) {
            return Ok(self.inner.answer(Ok(dispatch::capabilities(&startup.layer).into())).into());
        }
        let Some(parts) = startup.parts().filter(|parts| !demands_events(parts, &request)) else {
            // A bad TTL is refused before the store hears anything.
            startup.layer.stage(&request.extensions)?;
            return Ok(self.start_up_first(request).into());
        };
        match parts.engine.capabilities.kind {
            Kind::Native(ops) if ops.contains(request.op.describe().kind) => {
                dispatch::prepare_for_native(parts, &mut request)?;
                Ok(State::Native { future: self.inner.store.call(request) })
            }
            _ if let Op::GetMany { keys } = &mut request.op => {
                self.inner.release();
                let gets = get_each(self.clone(), mem::take(keys), request.extensions);
                Ok(detach(Progress::default(), gets).into())
            }
            _ => dispatch::serve(parts, &mut self.inner, request).map(State::from),
        }
    }

    /// Waits for the handshake, starts events if `request` demands them, and then sends it again.
    #[cold]
    fn start_up_first(&mut self, request: Request) -> Detached<Response> {
        self.inner.release();
        let service = self.clone();
        detach(Progress::default(), async move {
            let startup = Arc::clone(&service.shared.startup);
            let parts = startup.finish().await?;
            if demands_events(parts, &request) {
                parts.start_events(startup.layer.events.settings().clone()).await?;
            }
            send(service, request).await
        })
    }

    #[inline(never)]
    fn call_observed(&mut self, mut request: Request) -> ResponseFuture<S::Future> {
        let observer = Observer::start(&mut request);
        let entered = observer.as_ref().map(|observer| observer.span().enter());
        let future = ResponseFuture::new(self.route(request));
        drop(entered);
        match observer {
            Some(observer) => future.observed_by(observer),
            None => future,
        }
    }
}

/// Whether `request` is the one that starts events which are on demand.
fn demands_events(parts: &Parts, request: &Request) -> bool {
    parts.awaits_demand()
        && (matches!(request.op, Op::Subscribe(_)) || sets_a_ttl(&parts.engine.layer, request))
}

fn sets_a_ttl(layer: &TtlLayer, request: &Request) -> bool {
    let op = request.op.describe();
    op.takes_expiry && layer.stage(&request.extensions).is_ok_and(|staged| staged.may_end())
        || op.calls.iter().any(|call| sets_a_ttl(layer, call))
}

impl<S: Store> Service<Request> for TtlService<S> {
    type Response = Response;
    type Error = Error;
    type Future = ResponseFuture<S::Future>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.store.poll_ready(cx).map_err(Error::of_store)
    }

    #[inline]
    fn call(&mut self, request: Request) -> Self::Future {
        if observe::is_wanted() {
            return self.call_observed(request);
        }
        ResponseFuture::new(self.route(request))
    }
}

impl<S: Store> Clone for TtlService<S> {
    fn clone(&self) -> Self {
        Self { inner: ReadyStore::new(self.inner.store.clone()), shared: Arc::clone(&self.shared) }
    }
}

impl<S: Service<Request> + fmt::Debug> fmt::Debug for TtlService<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TtlService")
            .field("inner", &self.inner.store)
            .field("layer", &self.shared.startup.layer)
            .finish_non_exhaustive()
    }
}
