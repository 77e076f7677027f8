use std::task::{Context, Poll};

use tower_service::Service;

use super::Memory;
use crate::protocol::{Error, Request, Response};

/// One of the stores that are compiled in. [`open`](super::open) gives it.
///
/// Match on it for the calls that only one store has, such as a backup.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum AnyStore {
    /// From `memory`.
    Memory(Memory),
    /// From `disk:DIR`.
    #[cfg(feature = "disk")]
    Disk(super::Disk),
    /// From a Redis or Valkey URL.
    #[cfg(feature = "redis")]
    Redis(super::Redis),
    /// From a Postgres URL.
    #[cfg(feature = "postgres")]
    Postgres(super::Postgres),
}

impl Service<Request> for AnyStore {
    type Response = Response;
    type Error = Error;
    /// `Memory`'s future is either ready or boxed, so it can hold those of the other stores too.
    type Future = <Memory as Service<Request>>::Future;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        match self {
            Self::Memory(store) => store.poll_ready(cx),
            #[cfg(feature = "disk")]
            Self::Disk(store) => store.poll_ready(cx),
            #[cfg(feature = "redis")]
            Self::Redis(store) => store.poll_ready(cx),
            #[cfg(feature = "postgres")]
            Self::Postgres(store) => store.poll_ready(cx),
        }
    }

    #[inline]
    fn call(&mut self, request: Request) -> Self::Future {
        match self {
            Self::Memory(store) => store.call(request),
            #[cfg(feature = "disk")]
            Self::Disk(store) => Self::Future::Right(store.call(request)),
            #[cfg(feature = "redis")]
            Self::Redis(store) => Self::Future::Right(store.call(request)),
            #[cfg(feature = "postgres")]
            Self::Postgres(store) => Self::Future::Right(store.call(request)),
        }
    }
}
