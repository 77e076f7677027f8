//! Runs work that holds a lock apart from its caller, who may poll late, or never.

use std::{
    future::poll_fn,
    panic::AssertUnwindSafe,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Waker},
};

use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tokio::{runtime::Handle, sync::oneshot};
use tracing::Instrument;

use crate::protocol::Error;

/// Whether a piece of work has sent a write. Until then, dropping its result cancels it.
#[derive(Clone, Debug)]
pub(crate) struct Progress(Option<Arc<AtomicBool>>);

impl Default for Progress {
    fn default() -> Self {
        Self(Some(Arc::default()))
    }
}

impl Progress {
    /// For work that runs to its end from the start.
    pub(crate) fn committed() -> Self {
        Self(None)
    }

    /// From here on the work runs to its end, whatever its caller does.
    pub(crate) fn commit(&self) {
        self.0.iter().for_each(|committed| committed.store(true, Ordering::Relaxed));
    }

    fn is_committed(&self) -> bool {
        self.0.as_ref().is_none_or(|committed| committed.load(Ordering::Relaxed))
    }
}

/// The result of [`detach`].
pub(crate) enum Detached<T> {
    Done(Option<Result<T, Error>>),
    Task(oneshot::Receiver<Result<T, Error>>),
    /// Work that only its caller drives.
    Local(BoxFuture<'static, Result<T, Error>>),
}

impl<T> Detached<T> {
    #[inline]
    pub(crate) fn done(result: Result<T, Error>) -> Self {
        Self::Done(Some(result))
    }
}

/// Turns a panic of the store into an error.
pub(crate) fn catch_panic<T>(
    work: impl Future<Output = Result<T, Error>>,
) -> impl Future<Output = Result<T, Error>> {
    let caught = AssertUnwindSafe(work).catch_unwind();
    caught.map(|result| result.unwrap_or_else(|_| Err(Error::store("it panicked"))))
}

/// Polls `work` once, and if it has to wait, lets a task finish it.
pub(crate) fn detach<T: Send + 'static>(
    progress: Progress,
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Detached<T> {
    let mut work = catch_panic(work).boxed();
    if let Poll::Ready(result) = work.poll_unpin(&mut Context::from_waker(Waker::noop())) {
        return Detached::done(result);
    }
    let Ok(runtime) = Handle::try_current() else {
        return Detached::Local(work);
    };
    let (mut sender, receiver) = oneshot::channel();
    let task = async move {
        let finished = poll_fn(|cx| {
            if !progress.is_committed() && sender.poll_closed(cx).is_ready() {
                return Poll::Ready(None);
            }
            work.poll_unpin(cx).map(Some)
        });
        if let Some(result) = finished.await {
            let _ = sender.send(result);
        }
    };
    runtime.spawn(task.in_current_span());
    Detached::Task(receiver)
}

impl<T> Unpin for Detached<T> {}

impl<T> Future for Detached<T> {
    type Output = Result<T, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Self::Done(result) = &mut *self
            && let Some(result) = result.take()
        {
            return Poll::Ready(result);
        }
        self.poll_elsewhere(cx)
    }
}

impl<T> Detached<T> {
    #[inline(never)]
    fn poll_elsewhere(&mut self, cx: &mut Context<'_>) -> Poll<Result<T, Error>> {
        match self {
            Self::Done(_) => Poll::Pending,
            Self::Task(receiver) => receiver.poll_unpin(cx).map(|result| {
                result.unwrap_or_else(|_| Err(Error::store("its runtime shut down")))
            }),
            Self::Local(work) => work.poll_unpin(cx),
        }
    }
}
