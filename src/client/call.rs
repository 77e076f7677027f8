use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tokio::task::coop;

use super::{
    Kv,
    dispatch::Answer,
    prepared::{AtomicCall, set_guard},
};
use crate::protocol::{Error, Guard, Request, Response};

/// Turns a response into what the caller asked for.
pub(super) type Finish<T> = fn(Response) -> Result<T, Error>;

/// The [`Finish`] of a write with no condition.
#[inline]
pub(super) fn written(answer: Response) -> Result<(), Error> {
    answer.into_committed().map(drop)
}

/// The future of a [`Kv`] call.
#[must_use = "a call does nothing until it is awaited"]
pub struct Call<'a, T> {
    kv: &'a Kv,
    unsent: Option<Request>,
    waiting: Option<BoxFuture<'static, Result<Response, Error>>>,
    finish: Finish<T>,
}

impl<'a, T> Call<'a, T> {
    #[inline]
    pub(super) fn new(kv: &'a Kv, request: impl Into<Request>, finish: Finish<T>) -> Self {
        Self { kv, unsent: Some(request.into()), waiting: None, finish }
    }

    /// Changes the request. If the request has been sent already, the call fails rather than ignore
    /// the change.
    #[inline]
    pub(super) fn edit(mut self, change: impl FnOnce(&mut Request)) -> Self {
        match &mut self.unsent {
            Some(request) => change(request),
            None => self.waiting = None,
        }
        self
    }

    /// Makes a write conditional. The call then gives whether it wrote.
    pub(super) fn guarded(self, condition: Guard) -> Call<'a, bool> {
        self.finishing(Response::into_committed).edit(|request| set_guard(request, condition))
    }

    pub(super) fn into_atomic_call(self) -> AtomicCall<'a> {
        let sent = || Error::invalid_call("an `atomic` has a call that was already polled");
        AtomicCall::new(self.kv, self.unsent.ok_or_else(sent))
    }

    #[inline]
    pub(super) fn finishing<U>(self, finish: Finish<U>) -> Call<'a, U> {
        Call { kv: self.kv, unsent: self.unsent, waiting: self.waiting, finish }
    }
}

impl<T> Future for Call<'_, T> {
    type Output = Result<T, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(request) = self.unsent.take() {
            match self.kv.dispatch(request) {
                Answer::Now(answer) => {
                    // A task that writes in a loop must let the sweeper have its turn.
                    let Poll::Ready(budget) = coop::poll_proceed(cx) else {
                        self.waiting = Some(std::future::ready(answer).boxed());
                        return Poll::Pending;
                    };
                    budget.made_progress();
                    return Poll::Ready(answer.and_then(self.finish));
                }
                Answer::Later(future) => self.waiting = Some(future),
            }
        }
        let Some(waiting) = &mut self.waiting else {
            return Poll::Ready(Err(Error::unsupported(
                "changing or polling a call that has been sent",
            )));
        };
        let answer = ready!(waiting.poll_unpin(cx));
        self.waiting = None;
        Poll::Ready(answer.and_then(self.finish))
    }
}

impl<T> fmt::Debug for Call<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}
