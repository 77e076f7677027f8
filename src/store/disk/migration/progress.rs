use std::time::{Duration, Instant};

/// Logs how far the copy of a table has come.
pub(super) struct Progress {
    table: &'static str,
    done: u64,
    total: u64,
    logged_at: Instant,
}

impl Progress {
    pub(super) fn new(table: &'static str, total: u64) -> Self {
        Self { table, done: 0, total, logged_at: Instant::now() }
    }

    pub(super) fn advance(&mut self) {
        self.done += 1;
        if self.done == self.total || self.logged_at.elapsed() >= Duration::from_secs(2) {
            let Self { table, done, total, .. } = *self;
            tracing::info!(table, done, total, "migrating the disk store");
            self.logged_at = Instant::now();
        }
    }
}
