//! The fast path for a hit in the first target, with no task and no lock.

use std::{
    future::{Ready, ready},
    sync::Arc,
    task::{Context, Poll, Waker},
};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, future::Either};
use tower_service::Service;

use super::{branches::Branches, read::Asked};
use crate::{
    protocol::{BoxStore, Error, Key, Request, Response},
    sync::Eager,
    ttl::TtlService,
};

pub(super) type Answer =
    Either<Ready<Result<Response, Error>>, BoxFuture<'static, Result<Response, Error>>>;

/// One clone's handle on the first target. It is kept only after a call that succeeded at once,
/// since any other call may leave it holding a permit.
pub(super) struct Front {
    pub(super) branches: Arc<Branches>,
    service: TtlService<BoxStore>,
    eager: Eager<<TtlService<BoxStore> as Service<Request>>::Future>,
}

impl Front {
    pub(super) fn new(branches: Arc<Branches>) -> Box<Self> {
        Box::new(Self { service: branches.all[0].service.clone(), branches, eager: Eager::new() })
    }

    /// Answers `request`, which is a `Get` of `key`, and gives the handle back after a hit.
    #[inline]
    pub(super) fn get(
        mut self: Box<Self>,
        key: Key,
        request: Request,
    ) -> (Answer, Option<Box<Self>>) {
        let Self { branches, service, eager } = &mut *self;
        let stale = &branches.all[0].stale;
        let version = stale.version();
        let mut asked = None;
        if branches.trust.holds()
            && stale.may_serve(&key, version)
            && let Poll::Ready(Ok(())) = service.poll_ready(&mut Context::from_waker(Waker::noop()))
        {
            let get = Request {
                extensions: request.extensions.without_context(),
                ..Request::get(key.clone())
            };
            let answer = match eager.run(service.call(get)) {
                Ok(Ok(hit @ Response::Value(_))) if stale.may_serve(&key, version) => {
                    return (Either::Left(ready(Ok(hit))), Some(self));
                }
                Ok(answer) => ready(answer).boxed(),
                Err(started) => started.boxed(),
            };
            asked = Some(Asked { version, answer });
        }
        (Either::Right(self.branches.read(key, request, asked).boxed()), None)
    }
}
