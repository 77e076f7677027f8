use std::{
    fmt, mem,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, TryFutureExt};
use tower_service::Service;

use super::{
    ResponseFuture, TtlLayer, bulk,
    observe::{self, Observer},
    ops,
    read::Read,
    shared::Shared,
};
use crate::{
    protocol::{Capabilities, Error, Limit, Now, Op, Request, Response, Start, Store, send},
    sync::{Detached, Eager, Progress, detach},
};

/// A store whose entries expire. [`TtlLayer`] makes it, and [`Kv`](crate::Kv) is the easy way to
/// call it.
///
/// It is ready when its store is, and never holds that readiness while it waits for a key.
pub struct TtlService<S: Service<Request>> {
    pub(super) inner: S,
    pub(super) shared: Arc<Shared<S>>,
    pub(super) eager: Eager<S::Future>,
}

impl<S: Store> TtlService<S> {
    /// Wraps `store`, with the settings of `layer`.
    pub fn new(store: S, layer: TtlLayer) -> Self {
        let shared = Shared::new(store.clone(), layer);
        shared.start_sweeper();
        Self { inner: store, shared, eager: Eager::new() }
    }

    /// The store.
    pub fn get_ref(&self) -> &S {
        &self.inner
    }

    /// The store.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.inner
    }

    /// The store.
    pub fn into_inner(self) -> S {
        self.inner
    }

    /// How many records and queued checks the service holds in memory.
    pub fn record_count(&self) -> usize {
        self.shared.ledger.len() + self.shared.sweeper.backlog.len()
    }

    /// Takes the handle that was readied, and leaves one that holds no permit.
    pub(super) fn take_inner(&mut self) -> S {
        let unready = self.inner.clone();
        mem::replace(&mut self.inner, unready)
    }

    /// Answers at once, and gives back any permit, or any place in the queue for one.
    #[cold]
    pub(super) fn answer(&mut self, result: Result<Response, Error>) -> Detached<Response> {
        drop(self.take_inner());
        Detached::done(result)
    }

    /// Whether a get or a set may go straight to the store.
    #[inline(always)]
    fn is_direct(&self) -> bool {
        let shared = &*self.shared;
        shared.sweeper.is_running()
            && shared.greeted().is_some_and(|store| !store.expiry)
            && !shared.reporter.awaits_demand()
            && !observe::wants_spans()
    }

    /// Out of line, so that `call` stays small enough to be inlined into its caller.
    #[inline(never)]
    pub(super) fn serve(&mut self, mut request: Request) -> Detached<Response> {
        let observer = Observer::of(&mut request);
        let span = observer.span(&request.op);
        let work = span.in_scope(|| self.route(request));
        observer.watch(work.unwrap_or_else(|error| self.answer(Err(error))), span)
    }

    fn route(&mut self, request: Request) -> Result<Detached<Response>, Error> {
        if !self.shared.sweeper.is_running() {
            if self.shared.sweeper.is_closed() && !matches!(request.op, Op::Close) {
                return Err(Error::Closed);
            }
            self.shared.start_sweeper();
        }
        request.op.check_limits()?;
        Ok(match self.shared.greeted() {
            Some(_) if self.shared.demands_events(&request) => self.start_events_first(request),
            Some(store) if !store.expiry => self.enforce(request),
            _ if matches!(request.op, Op::Hello(_)) => self.introduce(),
            Some(_) => self.delegate(request)?,
            None => self.greet_first(request)?,
        })
    }

    /// Serves a request on a store that knows nothing of time.
    fn enforce(&mut self, request: Request) -> Detached<Response> {
        let Request { op, extensions } = request;
        let (key, read) = match op {
            Op::Get { key } => (key, Read::Get),
            Op::Has { key } => (key, Read::Has),
            Op::Ttl { key } => (key, Read::Ttl),
            Op::Load { key, renew } => (key, Read::Load { renew }),
            Op::Hello(_) => return self.introduce(),
            op @ (Op::Set { .. }
            | Op::Delete { .. }
            | Op::Take { .. }
            | Op::Expire { .. }
            | Op::Copy { .. }
            | Op::Move { .. }) => {
                return ops::run(
                    Arc::clone(&self.shared),
                    self.take_inner(),
                    Request { op, extensions },
                );
            }
            op => {
                drop(self.take_inner());
                return bulk::run(self.clone(), Request { op, extensions });
            }
        };
        self.read(key, read, extensions)
    }

    /// Passes a request on to a store that enforces expiry itself.
    fn delegate(&mut self, mut request: Request) -> Result<Detached<Response>, Error> {
        let layer = &self.shared.layer;
        request.op = match request.op {
            op @ (Op::Set { .. } | Op::Expire { .. }) => {
                request.extensions.stage(layer.stage(&request.extensions)?);
                op
            }
            Op::Upload { key, body } => {
                layer.stage(&request.extensions)?;
                Op::Upload { key, body: body.at_most(layer.max_stream_len, Limit::Stream) }
            }
            Op::Subscribe(mut subscription) => {
                subscription.allowed |= layer.events.start != Start::Never;
                Op::Subscribe(subscription)
            }
            Op::Close => {
                self.shared.close();
                Op::Close
            }
            op => op,
        };
        request.extensions.bind(self.shared.capabilities());
        Ok(Detached::Local(self.inner.call(request).map_err(Error::of_store).boxed()))
    }

    #[cold]
    fn introduce(&mut self) -> Detached<Response> {
        let default_expiry = Some(self.shared.layer.default);
        let time = self.shared.layer.time.clone();
        let clock = Some(Arc::new(Now(Box::new(move || time.now()))) as _);
        let ours = Capabilities { default_expiry, clock, ..Capabilities::complete() };
        self.answer(Ok(Response::Capabilities(Box::new(ours))))
    }

    #[cold]
    fn greet_first(&mut self, request: Request) -> Result<Detached<Response>, Error> {
        // A bad TTL is refused before the store hears anything.
        self.shared.layer.stage(&request.extensions)?;
        if matches!(request.op, Op::Close) {
            // The sweeper must end even if the store never answers.
            self.shared.close();
        }
        let (store, service) = (self.take_inner(), self.clone());
        Ok(detach(Progress::default(), async move {
            let shared = Arc::clone(&service.shared);
            shared.greet(store).await?;
            send(service, request).await
        }))
    }
}

impl<S: Store> Service<Request> for TtlService<S> {
    type Response = Response;
    type Error = Error;
    type Future = ResponseFuture;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::of_store)
    }

    #[inline(always)]
    fn call(&mut self, request: Request) -> ResponseFuture {
        ResponseFuture(match &request.op {
            op if !(self.is_direct() && op.is_within_limits()) => self.serve(request),
            Op::Get { key } => self.get(key.clone(), request),
            Op::Set { .. } => self.write(request),
            _ => self.serve(request),
        })
    }
}

impl<S: Store> Clone for TtlService<S> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), shared: Arc::clone(&self.shared), eager: Eager::new() }
    }
}

impl<S: Service<Request> + fmt::Debug> fmt::Debug for TtlService<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TtlService")
            .field("inner", &self.inner)
            .field("layer", &self.shared.layer)
            .finish_non_exhaustive()
    }
}
