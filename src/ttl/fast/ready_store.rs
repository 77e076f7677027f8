use std::{
    mem,
    task::{Context, Poll, Waker},
};

use tower_service::Service;

use crate::{
    protocol::{BoxStore, Error, Request, Response, Store},
    sync::{Detached, Eager, Started},
};

/// The clone of the store that `poll_ready` readies.
pub(in crate::ttl) struct ReadyStore<S: Service<Request>> {
    pub(in crate::ttl) store: S,
    eager: Eager<S::Future>,
}

/// The store's answer if it came at once, or else its future.
pub(super) type Polled<S> = Result<
    Result<Response, <S as Service<Request>>::Error>,
    Started<<S as Service<Request>>::Future>,
>;

impl<S: Store> ReadyStore<S> {
    pub(in crate::ttl) fn new(store: S) -> Self {
        Self { store, eager: Eager::new() }
    }

    /// Takes the clone that was readied, and leaves one that holds no permit.
    pub(in crate::ttl) fn take(&mut self) -> BoxStore {
        let unready = self.store.clone();
        BoxStore::new(mem::replace(&mut self.store, unready))
    }

    /// Gives back any permit, or any place in the queue for one.
    pub(in crate::ttl) fn release(&mut self) {
        self.store = self.store.clone();
    }

    /// Answers at once, with no call to the store.
    #[cold]
    pub(in crate::ttl) fn answer(&mut self, result: Result<Response, Error>) -> Detached<Response> {
        self.release();
        Detached::done(result)
    }

    /// Whether the store is ready, for a second call.
    #[inline]
    pub(super) fn is_ready(&mut self) -> bool {
        matches!(
            self.store.poll_ready(&mut Context::from_waker(Waker::noop())),
            Poll::Ready(Ok(()))
        )
    }

    #[inline]
    pub(super) fn call(&mut self, request: Request) -> Polled<S> {
        self.eager.run(self.store.call(request))
    }
}
