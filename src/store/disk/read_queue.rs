//! Reads that missed the cache. A few blocking threads work through them, since waking a thread for
//! each would cost more than the read.

use std::{
    collections::VecDeque,
    hint,
    sync::{Arc, LazyLock},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::oneshot};

use crate::protocol::Error;

/// Enough that a large value or a slow block does not hold up the rest.
const MAX_READERS: usize = 4;

/// How long the last reader waits for another read before it leaves. A caller that reads key after
/// key then wakes no thread. On one core it would only keep that caller from running.
static LINGER: LazyLock<Duration> = LazyLock::new(|| match thread::available_parallelism() {
    Ok(cores) if cores.get() > 1 => Duration::from_micros(40),
    _ => Duration::ZERO,
});

type Read = Box<dyn FnOnce() + Send>;

#[derive(Clone, Default)]
pub(super) struct ReadQueue(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    waiting: VecDeque<Read>,
    readers: usize,
    /// How many readers are at work on a read.
    busy: usize,
}

impl ReadQueue {
    pub(super) async fn run<T: Send + 'static>(
        self,
        read: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let runtime = Handle::try_current().map_err(Error::store)?;
        let (reply, answer) = oneshot::channel();
        let queue = self.clone();
        let read = move || {
            let result = read();
            // The reader counts as free before it replies, so that the caller's next read starts no
            // new reader.
            queue.0.lock().busy -= 1;
            drop(reply.send(result));
        };
        if self.push(Box::new(read)) {
            let reader = Reader { queue: self, counted: true };
            runtime.spawn_blocking(|| reader.work());
        }
        answer.await.map_err(Error::store)?
    }

    /// Queues a read, and gives whether the caller has to start a reader.
    fn push(&self, read: Read) -> bool {
        let mut state = self.0.lock();
        state.waiting.push_back(read);
        let wanted = state.readers < MAX_READERS.min(state.busy + state.waiting.len());
        state.readers += usize::from(wanted);
        wanted
    }

    /// Gives the next read. On `None`, the reader no longer counts as running.
    fn pop(&self) -> Option<Read> {
        let leaves_at = Instant::now() + *LINGER;
        loop {
            let mut state = self.0.lock();
            if let Some(read) = state.waiting.pop_front() {
                state.busy += 1;
                return Some(read);
            }
            if state.readers > 1 || Instant::now() >= leaves_at {
                state.readers -= 1;
                return None;
            }
            drop(state);
            (0..16).for_each(|_| hint::spin_loop());
        }
    }
}

struct Reader {
    queue: ReadQueue,
    counted: bool,
}

impl Reader {
    fn work(mut self) {
        while let Some(read) = self.queue.pop() {
            read();
        }
        self.counted = false;
    }
}

/// A runtime that shuts down drops its readers unrun. No read may be left waiting for them.
impl Drop for Reader {
    fn drop(&mut self) {
        if self.counted {
            let mut state = self.queue.0.lock();
            state.readers -= 1;
            if state.readers == 0 {
                state.waiting.clear();
                state.busy = 0;
            }
        }
    }
}
