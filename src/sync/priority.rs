//! Gets one task its turn soon, and for long enough, however many others write in a loop.
//!
//! Tokio queues a woken task behind all others, and lets each of those make 128 calls that never wait.
//! Behind 2,000 such tasks, a turn comes only after a quarter of a million writes.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    task::{coop, yield_now},
    time::Instant,
};

/// This many calls may overtake the task with no effect on their callers.
const FREE_CALLS: usize = 1000;
/// Tokio's budget for one turn. A task that is exempt from it never runs out.
const BUDGET: usize = 128;
/// After a wait for its turn, a task may work this many times as long, up to `MAX_TURN`.
const WORK_PER_WAIT: u32 = 3;
const MAX_TURN: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Priority {
    /// Whether the task has been woken, and not polled since. It changes under the lock of `task`.
    is_queued: AtomicBool,
    /// The calls since it was woken.
    overtaken_by: AtomicUsize,
    task: Mutex<Option<Waker>>,
}

impl Priority {
    /// Runs `work`, and notes each time that it waits for its turn.
    pub(crate) async fn run<T>(self: Arc<Self>, work: impl Future<Output = T>) -> T {
        let (mut work, waker, _ended) = (pin!(work), Waker::from(Arc::clone(&self)), Ended(&self));
        poll_fn(|cx| {
            self.set_task(Some(cx.waker().clone()));
            work.as_mut().poll(&mut Context::from_waker(&waker))
        })
        .await
    }

    /// Ends the caller's turn after its present call, if the task has long waited for its own.
    #[inline]
    pub(crate) fn give_way(&self) {
        if self.is_queued.load(Relaxed) && self.overtaken_by.fetch_add(1, Relaxed) >= FREE_CALLS {
            give_up_budget();
        }
    }

    fn set_task(&self, waker: Option<Waker>) {
        let mut task = self.task.lock();
        *task = waker;
        self.is_queued.store(false, Relaxed);
        self.overtaken_by.store(0, Relaxed);
    }
}

#[cold]
fn give_up_budget() {
    for _ in 0..BUDGET {
        let Poll::Ready(unit) = coop::poll_proceed(&mut Context::from_waker(Waker::noop())) else {
            return;
        };
        unit.made_progress();
    }
}

impl Wake for Priority {
    fn wake(self: Arc<Self>) {
        let task = self.task.lock().take().inspect(|_| self.is_queued.store(true, Relaxed));
        task.into_iter().for_each(Waker::wake);
    }
}

struct Ended<'a>(&'a Priority);

impl Drop for Ended<'_> {
    fn drop(&mut self) {
        self.0.set_task(None);
    }
}

/// The turns of a task that works in small steps. On an idle runtime each turn is one step. On a busy
/// one they grow, so that the task keeps its share of the time.
#[derive(Default)]
pub(crate) struct Turns {
    ends: Option<Instant>,
}

impl Turns {
    /// Lets other tasks run, if this turn is over.
    pub(crate) async fn step_done(&mut self) {
        let asked = Instant::now();
        if self.ends.is_none_or(|ends| ends <= asked) {
            yield_now().await;
            let now = Instant::now();
            self.ends = Some(now + ((now - asked) * WORK_PER_WAIT).min(MAX_TURN));
        }
    }
}
