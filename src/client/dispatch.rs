//! Hides a service's type, and calls it from many threads without a shared counter.

use std::{
    cell::Cell,
    task::{Context, Poll, Waker},
};

use crossbeam_utils::CachePadded;
use futures_core::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use thread_local::ThreadLocal;

use crate::{
    protocol::{Error, Request, Response, Store, send},
    sync::Eager,
};

pub(super) enum Answer {
    Now(Result<Response, Error>),
    Later(BoxFuture<'static, Result<Response, Error>>),
}

impl Answer {
    pub(super) async fn wait(self) -> Result<Response, Error> {
        match self {
            Self::Now(result) => result,
            Self::Later(future) => future.await,
        }
    }
}

pub(super) trait Dispatch: Send + Sync {
    fn dispatch(&self, request: Request) -> Answer;
}

/// Keeps a clone of the service for each thread.
///
/// A clone is kept only after a call that succeeded at once. Any other clone may be waiting for
/// readiness or holding it, even behind a `LoadShed`, and would keep a permit from other callers.
pub(super) struct PerThread<S: Store> {
    original: Mutex<S>,
    clones: ThreadLocal<CachePadded<Slot<S>>>,
}

type Slot<S> = Cell<Option<Box<Handle<S>>>>;

struct Handle<S: Store> {
    service: S,
    eager: Eager<S::Future>,
}

impl<S: Store> PerThread<S> {
    pub(super) fn new(service: S) -> Self {
        Self { original: Mutex::new(service), clones: ThreadLocal::new() }
    }
}

impl<S: Store> Dispatch for PerThread<S> {
    fn dispatch(&self, request: Request) -> Answer {
        let slot = self.clones.get_or_default();
        let mut handle = slot.take().unwrap_or_else(|| {
            Box::new(Handle { service: self.original.lock().clone(), eager: Eager::new() })
        });
        match handle.service.poll_ready(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(())) => {}
            Poll::Ready(Err(error)) => return Answer::Now(Err(Error::of_store(error))),
            Poll::Pending => return Answer::Later(send(handle.service, request).boxed()),
        }
        match handle.eager.run(handle.service.call(request)) {
            Ok(Ok(response)) => {
                slot.set(Some(handle));
                Answer::Now(Ok(response))
            }
            Ok(Err(error)) => Answer::Now(Err(Error::of_store(error))),
            Err(started) => Answer::Later(started.map_err(Error::of_store).boxed()),
        }
    }
}
