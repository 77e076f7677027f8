use parking_lot::Mutex;
use tokio::task::AbortHandle;

/// The owner of a background task, which ends when this is stopped or dropped.
#[derive(Debug, Default)]
pub(crate) struct Background(Mutex<Option<AbortHandle>>);

impl Background {
    /// Starts `task`, unless an earlier one is still running. Call it inside a runtime.
    pub(crate) fn start(&self, task: impl Future<Output = ()> + Send + 'static) {
        let mut running = self.0.lock();
        if running.as_ref().is_none_or(AbortHandle::is_finished) {
            *running = Some(tokio::spawn(task).abort_handle());
        }
    }

    pub(crate) fn stop(&self) {
        if let Some(task) = self.0.lock().take() {
            task.abort();
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stop();
    }
}
