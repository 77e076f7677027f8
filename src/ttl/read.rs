//! Reads. A live value takes one store call, one look at the clock and no lock.

use std::{any::TypeId, sync::Arc};

use futures_util::FutureExt;
use tracing::Span;

use super::{TtlService, observe::Observer, ops, shared::Shared};
use crate::{
    protocol::{
        Error, Extensions, Key, Lifespan, Op, Opened, Remaining, Request, Response, Store,
        Timestamp, Value,
    },
    sync::{Detached, Progress, Started, detach},
};

/// What a read wants to know.
#[derive(Clone, Copy)]
pub(super) enum Read {
    Get,
    Has,
    Ttl,
    Load { renew: bool },
}

impl Read {
    #[inline]
    pub(super) fn renews(self) -> bool {
        matches!(self, Self::Get | Self::Load { renew: true })
    }

    #[inline]
    pub(super) fn answer(self, payload: Value, lifespan: Lifespan, now: Timestamp) -> Response {
        let remaining = Remaining::new(lifespan, now);
        match self {
            Self::Get => Response::Value(payload),
            Self::Has => Response::Present,
            Self::Ttl => Response::Remaining(remaining),
            Self::Load { .. } => Response::Entry(Box::new((payload, remaining))),
        }
    }
}

impl<S: Store> TtlService<S> {
    /// The short way for a `Get`, whose key is `key`.
    #[inline(always)]
    pub(super) fn get(&mut self, key: Key, mut request: Request) -> Detached<Response> {
        let observer = Observer::of(&mut request);
        let extensions = request.extensions.clone();
        match self.eager.run(self.inner.call(request)) {
            Ok(Ok(Response::Value(mut stored))) if self.shared.is_plainly_live(&stored) => {
                observer.count_hit();
                stored.unstamp();
                Detached::done(Ok(Response::Value(stored)))
            }
            found => {
                observer.watch(self.finish_read(key, Read::Get, extensions, found), Span::none())
            }
        }
    }

    pub(super) fn read(
        &mut self,
        key: Key,
        read: Read,
        extensions: Extensions,
    ) -> Detached<Response> {
        let get = Request { op: Op::Get { key: key.clone() }, extensions: extensions.clone() };
        let found = self.eager.run(self.inner.call(get));
        self.finish_read(key, read, extensions, found)
    }

    #[inline(never)]
    fn finish_read(
        &mut self,
        key: Key,
        read: Read,
        extensions: Extensions,
        found: Result<Result<Response, S::Error>, Started<S::Future>>,
    ) -> Detached<Response> {
        match found {
            Ok(Err(error)) => self.answer(Err(Error::of_store(error))),
            Ok(Ok(found)) => match self.shared.glance(&key, read, found) {
                Some(answer) => Detached::done(answer),
                None => ops::read(Arc::clone(&self.shared), key, read, extensions),
            },
            Err(started) => {
                let shared = Arc::clone(&self.shared);
                let work = async move {
                    let found = started.await.map_err(Error::of_store)?;
                    match shared.glance(&key, read, found) {
                        Some(answer) => answer,
                        None => ops::read(shared, key, read, extensions).await,
                    }
                };
                if self.shared.capabilities().answered_by == Some(TypeId::of::<S>()) {
                    return Detached::Local(work.boxed());
                }
                // The call may hold a permit that others need, so it cannot wait for its caller.
                detach(Progress::default(), work)
            }
        }
    }
}

impl<S: Store> Shared<S> {
    /// The usual case: this service wrote it, with a fixed deadline that is still ahead.
    #[inline(always)]
    fn is_plainly_live(&self, stored: &Value) -> bool {
        let Some(deadline) = stored.stamped_by(self.ledger.writer) else { return false };
        self.layer.time.now_against(deadline) < deadline && !self.ledger.may_be_marked(deadline)
    }

    /// Answers a read from what the store gave, or `None` if that takes the key's lock.
    ///
    /// An expired value does, since a write that began in time may be about to replace it.
    #[inline]
    fn glance(&self, key: &Key, read: Read, found: Response) -> Option<Result<Response, Error>> {
        let Opened { payload, lifespan, writer } = match found.into_value() {
            Ok(Some(stored)) => stored.open(),
            Ok(None) => return Some(Ok(Response::Missing)),
            Err(error) => return Some(Err(error)),
        };
        let lifespan = lifespan?;
        let now = match read {
            Read::Get | Read::Has if !lifespan.is_idle() => {
                self.layer.time.now_against(lifespan.deadline())
            }
            _ => self.layer.time.now(),
        };
        if self.ledger.is_expired(key, lifespan, now) || self.renewal(read, lifespan, now).is_some()
        {
            return None;
        }
        if writer != self.ledger.writer {
            self.ledger.restore(key, lifespan.deadline(), self.capabilities());
        }
        Some(Ok(read.answer(payload, lifespan, now)))
    }

    /// The lifespan that this read must write back, if any.
    #[inline]
    pub(super) fn renewal(
        &self,
        read: Read,
        lifespan: Lifespan,
        now: Timestamp,
    ) -> Option<Lifespan> {
        if !lifespan.is_idle() || !read.renews() {
            return None;
        }
        let renewed = lifespan.renewed(now);
        let gain = renewed.deadline().as_millis() - lifespan.deadline().as_millis();
        let least = if self.capabilities().durable { lifespan.idle.div_ceil(100) } else { 1 };
        (gain >= least).then_some(renewed)
    }
}
