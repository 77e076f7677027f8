use std::{
    fmt, mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::future::BoxFuture;
use futures_util::FutureExt;

use super::{Kv, dispatch::Answer};
use crate::protocol::{Error, Request, Response};

/// Turns a response into what the caller asked for.
pub(super) type Finish<T> = fn(Response) -> Result<T, Error>;

/// The future of a [`Kv`] call.
#[must_use = "a call does nothing until it is awaited"]
pub struct Call<'a, T> {
    kv: &'a Kv,
    state: State<'a>,
    finish: Finish<T>,
    /// Whether a stream in the response is read into memory first.
    collect: bool,
}

enum State<'a> {
    Unsent(Request),
    Waiting(BoxFuture<'a, Result<Response, Error>>),
    Done,
}

impl<'a, T> Call<'a, T> {
    #[inline]
    pub(super) fn new(kv: &'a Kv, request: impl Into<Request>, finish: Finish<T>) -> Self {
        Self { kv, state: State::Unsent(request.into()), finish, collect: false }
    }

    /// A call that takes more than one request.
    pub(super) fn composed(
        kv: &'a Kv,
        work: impl Future<Output = Result<Response, Error>> + Send + 'a,
        finish: Finish<T>,
    ) -> Self {
        Self { kv, state: State::Waiting(work.boxed()), finish, collect: false }
    }

    #[inline]
    pub(super) fn collecting(mut self) -> Self {
        self.collect = true;
        self
    }

    /// Changes the request. Once that is sent, the call fails rather than ignore the change.
    #[inline]
    pub(super) fn edit(mut self, change: impl FnOnce(&mut Request)) -> Self {
        match &mut self.state {
            State::Unsent(request) => change(request),
            _ => self.state = State::Done,
        }
        self
    }

    #[inline]
    pub(super) fn finishing<U>(self, finish: Finish<U>) -> Call<'a, U> {
        Call { kv: self.kv, state: self.state, finish, collect: self.collect }
    }
}

impl<T> Future for Call<'_, T> {
    type Output = Result<T, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            let answer = match &mut self.state {
                State::Waiting(future) => ready!(future.poll_unpin(cx)),
                state => match mem::replace(state, State::Done) {
                    State::Unsent(request) => match self.kv.dispatch(request) {
                        Answer::Now(answer) => answer,
                        Answer::Later(future) => {
                            self.state = State::Waiting(future);
                            continue;
                        }
                    },
                    _ => Err(Error::unsupported("changing or polling a call that has been sent")),
                },
            };
            match answer {
                Ok(Response::Value(stream)) if self.collect && stream.is_stream() => {
                    let read = async move { Ok(Response::Value(stream.read().await?.into())) };
                    self.state = State::Waiting(read.boxed());
                }
                answer => {
                    self.state = State::Done;
                    return Poll::Ready(answer.and_then(self.finish));
                }
            }
        }
    }
}

impl<T> fmt::Debug for Call<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}
