use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tokio::task::coop;

use super::{Kv, dispatch::Answer};
use crate::protocol::{Error, Key, Response};

/// The future of [`Kv::get`]. It is a type of its own, smaller than a [`Call`](super::Call).
#[must_use = "a call does nothing until it is awaited"]
pub struct Get<'a> {
    pub(super) kv: &'a Kv,
    pub(super) key: Key,
    rest: Option<BoxFuture<'static, Result<Option<Bytes>, Error>>>,
}

impl<'a> Get<'a> {
    #[inline]
    pub(super) fn new(kv: &'a Kv, key: Key) -> Self {
        Self { kv, key, rest: None }
    }
}

impl Future for Get<'_> {
    type Output = Result<Option<Bytes>, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(rest) = &mut self.rest {
            return rest.poll_unpin(cx);
        }
        // A call that has to yield in the middle would need a box.
        if !coop::has_budget_remaining() {
            drop(ready!(coop::poll_proceed(cx)));
        }
        match self.kv.dispatch_get(self.key.clone()) {
            Answer::Now(Ok(Response::Value(value))) if !value.is_stream() => {
                Poll::Ready(value.into_bytes().map(Some))
            }
            Answer::Now(Ok(Response::Missing)) => Poll::Ready(Ok(None)),
            answer => self.rest.insert(read_value(answer).boxed()).poll_unpin(cx),
        }
    }
}

/// Waits for the answer to a read, and reads a stream into memory.
pub(super) async fn read_value(answer: Answer) -> Result<Option<Bytes>, Error> {
    match answer.wait().await?.into_value()? {
        Some(value) => value.read().await.map(Some),
        None => Ok(None),
    }
}

impl fmt::Debug for Get<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Get").finish_non_exhaustive()
    }
}
