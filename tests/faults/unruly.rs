//! Stores that make their callers wait, or panic.

use std::{future::poll_fn, panic::resume_unwind, sync::Arc, task::Poll};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tower::{Service, ServiceExt, service_fn};
use tower_ttl::{
    Request,
    protocol::{Op, Store},
    store::Memory,
};

/// A runtime on paused time, for a test that shuts it down.
pub(crate) fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

/// Awaits a `pause` before each call takes effect, and another before its answer.
pub(crate) fn pausing<F: Future<Output = ()> + Send + 'static>(
    memory: Memory,
    pause: impl Fn() -> F + Clone + Send + 'static,
) -> impl Store {
    service_fn(move |request: Request| {
        let (memory, before, pause) = (memory.clone(), pause(), pause.clone());
        async move {
            before.await;
            let answer = memory.oneshot(request).await;
            pause().await;
            answer
        }
    })
}

/// Waits for one turn of the scheduler.
pub(crate) fn one_turn() -> impl Future<Output = ()> + Send {
    let mut waited = false;
    poll_fn(move |cx| {
        if std::mem::replace(&mut waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

/// Where a store panics, after any request but an upload has taken effect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Panic {
    Call,
    FirstPoll,
    LaterPoll,
}

/// Panics on the calls that it `chooses`, and adds no wait to the others.
pub(crate) fn panicking(
    mut memory: Memory,
    place: Panic,
    chooses: impl FnMut(&Op) -> bool + Send + 'static,
) -> impl Store {
    let chooses = Arc::new(Mutex::new(chooses));
    service_fn(move |request: Request| {
        let chosen = chooses.lock()(&request.op);
        let mut answer = memory.call(request).boxed();
        if let Some(ready) = (&mut answer).now_or_never() {
            answer = async { ready }.boxed();
        }
        // Unlike `panic!`, this prints nothing.
        let panic_if = move |here| {
            if chosen && place == here {
                resume_unwind(Box::new("an injected panic"));
            }
        };
        panic_if(Panic::Call);
        async move {
            panic_if(Panic::FirstPoll);
            if chosen {
                one_turn().await;
            }
            panic_if(Panic::LaterPoll);
            answer.await
        }
    })
}
