//! The thread that merges tables, and gives the space of removed rows back.

use std::{
    fs, mem,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::tables::Tables;
use crate::{protocol::Error, store::disk::failure::io_error};

/// An empty file, whose time of modification is that of the last purge.
pub(super) const PURGED: &str = "purged";
/// After a purge or a failure the thread rests so many times as long as it worked, and at least
/// `MIN_REST`.
const REST_FACTOR: u32 = 4;
const MIN_REST: Duration = Duration::from_secs(2);

pub(super) struct Compactor {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    tables: Arc<Tables>,
    state: Mutex<State>,
    changed: Condvar,
}

pub(super) struct State {
    /// Roughly how many bytes of rows were replaced or removed since the last purge.
    pub(super) garbage: u64,
    pub(super) purged_at: SystemTime,
    /// Why the last job failed, if it did.
    pub(super) failure: Option<Error>,
    rests_until: Instant,
    /// The garbage that the purge which is waiting or running will drop.
    purging: Option<u64>,
    has_work: bool,
    is_working: bool,
}

impl State {
    pub(super) fn is_purging(&self) -> bool {
        self.purging.is_some()
    }

    pub(super) fn is_resting(&self) -> bool {
        Instant::now() < self.rests_until
    }
}

impl Compactor {
    pub(super) fn start(tables: Arc<Tables>, garbage: u64) -> Result<Self, Error> {
        let purged_at = fs::metadata(tables.dir.join(PURGED)).and_then(|file| file.modified());
        let state = Mutex::new(State {
            garbage,
            purged_at: purged_at.unwrap_or(SystemTime::UNIX_EPOCH),
            failure: None,
            rests_until: Instant::now(),
            purging: None,
            has_work: true,
            is_working: false,
        });
        let shared = Arc::new(Shared { tables, state, changed: Condvar::new() });
        let theirs = Arc::clone(&shared);
        let thread = thread::Builder::new().name("tower-ttl-merge".into());
        Ok(Self { shared, thread: Some(thread.spawn(move || theirs.serve()).map_err(io_error)?) })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock()
    }

    /// Merges what needs it, unless that has just failed.
    pub(super) fn wake(&self) {
        let mut state = self.state();
        state.has_work |= state.failure.is_none() || !state.is_resting();
        self.shared.changed.notify_all();
    }

    /// Call it after a flush, so that the tables hold all the garbage.
    pub(super) fn purge(&self) {
        let mut state = self.state();
        (state.purging, state.has_work) = (Some(state.garbage), true);
        self.shared.changed.notify_all();
    }

    pub(super) fn wait_until_idle(&self, timeout: Duration) {
        let is_busy = |state: &mut State| state.has_work || state.is_working;
        self.shared.changed.wait_while_for(&mut self.state(), is_busy, timeout);
    }

    pub(super) fn stop(&mut self) {
        self.shared.tables.tree.interrupt.raise();
        self.wake();
        self.thread.take().map(JoinHandle::join);
    }
}

impl Drop for Compactor {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shared {
    fn serve(&self) {
        let is_stopped = || self.tables.tree.interrupt.is_raised();
        let mut state = self.state.lock();
        while !is_stopped() {
            if !mem::take(&mut state.has_work) {
                self.changed.wait(&mut state);
                continue;
            }
            let (purging, started) = (state.purging, Instant::now());
            state.is_working = true;
            let done = MutexGuard::unlocked(&mut state, || self.work(purging.is_some()));
            state.is_working = false;
            if purging.is_some() || done.is_err() {
                state.rests_until = Instant::now() + MIN_REST.max(REST_FACTOR * started.elapsed());
            }
            if let Some(garbage) = purging {
                state.purging = None;
                if done.is_ok() {
                    (state.garbage, state.purged_at) = (state.garbage - garbage, SystemTime::now());
                }
            }
            state.failure = done.err().filter(|_| !is_stopped());
            if let Some(error) = &state.failure {
                tracing::error!(%error, "the disk store cannot merge its tables");
            }
            self.changed.notify_all();
        }
    }

    fn work(&self, purges: bool) -> Result<(), Error> {
        if !purges {
            return self.tables.compact(|| self.state.lock().is_purging());
        }
        self.tables.purge()?;
        let marker = fs::File::create(self.tables.dir.join(PURGED));
        let _ = marker.and_then(|marker| marker.set_modified(SystemTime::now()));
        Ok(())
    }
}
