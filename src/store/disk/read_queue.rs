//! Reads that missed the cache. A few blocking threads work through them, since waking a thread for
//! each would cost more than the read.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::oneshot};

use crate::protocol::Error;

/// Enough that a large value or a slow block does not hold up the rest.
const MAX_READERS: usize = 4;

type Read = Box<dyn FnOnce() + Send>;

#[derive(Clone, Default)]
pub(super) struct ReadQueue(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    waiting: VecDeque<Read>,
    readers: usize,
}

impl ReadQueue {
    pub(super) async fn run<T: Send + 'static>(
        self,
        read: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let runtime = Handle::try_current().map_err(Error::store)?;
        let (reply, answer) = oneshot::channel();
        if self.push(Box::new(move || drop(reply.send(read())))) {
            let reader = Reader { queue: self, counted: true };
            runtime.spawn_blocking(|| reader.work());
        }
        answer.await.map_err(Error::store)?
    }

    /// Says whether the caller has to start a reader.
    fn push(&self, read: Read) -> bool {
        let mut state = self.0.lock();
        state.waiting.push_back(read);
        let wanted = state.readers < MAX_READERS;
        state.readers += usize::from(wanted);
        wanted
    }

    /// A reader that is given nothing has left.
    fn pop(&self) -> Option<Read> {
        let mut state = self.0.lock();
        let read = state.waiting.pop_front();
        state.readers -= usize::from(read.is_none());
        read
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
            }
        }
    }
}
