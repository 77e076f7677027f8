//! Gets that missed the cache. A few blocking threads work through them, since waking a thread for
//! each would cost more than the read.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::oneshot};

use super::Disk;
use crate::protocol::{Error, Key, Value};

/// Enough that a large value or a slow page does not hold up the rest.
const MAX_READERS: usize = 4;

type Get = (Key, oneshot::Sender<Result<Option<Value>, Error>>);

#[derive(Default)]
pub(super) struct ReadQueue(Mutex<State>);

#[derive(Default)]
struct State {
    waiting: VecDeque<Get>,
    readers: usize,
}

impl Disk {
    pub(super) async fn get(self, key: Key) -> Result<Option<Value>, Error> {
        let runtime = Handle::try_current().map_err(Error::store)?;
        let (reply, answer) = oneshot::channel();
        if self.0.reads.push((key, reply)) {
            let reader = Reader { disk: self, counted: true };
            runtime.spawn_blocking(|| reader.work());
        }
        answer.await.map_err(Error::store)?
    }
}

impl ReadQueue {
    /// Says whether the caller has to start a reader.
    fn push(&self, get: Get) -> bool {
        let mut state = self.0.lock();
        state.waiting.push_back(get);
        let wanted = state.readers < MAX_READERS;
        state.readers += usize::from(wanted);
        wanted
    }

    /// A reader that is given nothing has left.
    fn pop(&self) -> Option<Get> {
        let mut state = self.0.lock();
        let get = state.waiting.pop_front();
        state.readers -= usize::from(get.is_none());
        get
    }
}

struct Reader {
    disk: Disk,
    counted: bool,
}

impl Reader {
    fn work(mut self) {
        let disk = &self.disk;
        while let Some((key, reply)) = disk.0.reads.pop() {
            let _ = reply.send(disk.0.database.hot.fill(&key, || disk.read_value(&key)));
        }
        self.counted = false;
    }
}

/// A runtime that shuts down drops its readers unrun. No get may be left waiting for them.
impl Drop for Reader {
    fn drop(&mut self) {
        if self.counted {
            let mut state = self.disk.0.reads.0.lock();
            state.readers -= 1;
            if state.readers == 0 {
                state.waiting.clear();
            }
        }
    }
}
