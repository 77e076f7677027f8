//! Background tasks that survive the tokio runtime that they were started on.
//!
//! A store in a `static` outlives runtimes, as under `#[tokio::test]`. A runtime that shuts down
//! drops its tasks, so each is handed to its [`Supervisor`], which starts it again on the next one.

use std::{
    mem,
    pin::pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, future::select};
use parking_lot::Mutex;
use tokio::sync::watch;

/// Restarts the tasks of one store after their runtime has shut down.
#[derive(Clone, Default)]
pub(crate) struct Supervisor(Arc<Interrupted>);

#[derive(Default)]
struct Interrupted {
    tasks: Mutex<Vec<Task>>,
    /// Whether `tasks` has any, so that the usual call takes no lock.
    any: AtomicBool,
}

struct Task {
    run: Box<dyn FnMut() -> BoxFuture<'static, ()> + Send>,
    /// Closes when the task's [`Background`] is stopped or dropped.
    owner: watch::Receiver<()>,
}

impl Supervisor {
    /// Starts the interrupted tasks from their beginning, on the current runtime.
    pub(crate) fn resume(&self) {
        if self.0.any.load(Ordering::Acquire) && self.0.any.swap(false, Ordering::AcqRel) {
            let tasks = mem::take(&mut *self.0.tasks.lock());
            tasks.into_iter().for_each(|task| self.spawn(task));
        }
    }

    fn spawn(&self, mut task: Task) {
        let (work, mut owner) = ((task.run)(), task.owner.clone());
        let guard = RestartGuard { task: Some(task), interrupted: Arc::downgrade(&self.0) };
        tokio::spawn(async move {
            select(pin!(owner.changed()), work).await;
            guard.disarm();
        });
    }
}

/// Hands a task back to its supervisor if the runtime drops it before its end.
struct RestartGuard {
    task: Option<Task>,
    interrupted: Weak<Interrupted>,
}

impl RestartGuard {
    fn disarm(mut self) {
        self.task = None;
    }
}

impl Drop for RestartGuard {
    fn drop(&mut self) {
        if let (Some(task), Some(interrupted)) = (self.task.take(), self.interrupted.upgrade()) {
            interrupted.tasks.lock().push(task);
            interrupted.any.store(true, Ordering::Release);
        }
    }
}

/// The owner of a background task, which ends when this is stopped or dropped.
#[derive(Debug, Default)]
pub(crate) struct Background(Mutex<Option<watch::Sender<()>>>);

impl Background {
    /// Spawns `run()`, unless an earlier task has not ended. Call it inside a runtime.
    ///
    /// `supervisor` calls `run` again for each restart.
    pub(crate) fn start<F: Future<Output = ()> + Send + 'static>(
        &self,
        supervisor: &Supervisor,
        mut run: impl FnMut() -> F + Send + 'static,
    ) {
        let mut running = self.0.lock();
        if running.as_ref().is_none_or(watch::Sender::is_closed) {
            let owner = running.insert(watch::Sender::new(())).subscribe();
            supervisor.spawn(Task { run: Box::new(move || run().boxed()), owner });
        }
    }

    pub(crate) fn stop(&self) {
        *self.0.lock() = None;
    }
}

/// Sleeps, in a future that may be polled on another runtime later, as a subscription's is.
///
/// tokio's own timer panics once its runtime has shut down. This one then ends early.
#[cfg(any(feature = "postgres", feature = "redis"))]
pub(crate) async fn portable_sleep(duration: std::time::Duration) {
    let mut timer = tokio::task::JoinSet::new();
    timer.spawn(tokio::time::sleep(duration));
    timer.join_next().await;
}
