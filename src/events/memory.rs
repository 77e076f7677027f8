use std::{collections::VecDeque, future::ready};

use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use parking_lot::Mutex;

use super::archive::{Archive, Logged, Trim};
use crate::protocol::{Error, MAX_VALUE_LEN, Report};

/// The most that the keys and values of waiting events may add up to.
const MAX_BYTES: usize = MAX_VALUE_LEN as usize;

/// Short, since an expired value should leave memory.
const LINGER_MILLIS: u64 = 500;

/// The events of a plain store, which last as long as their service.
#[derive(Default)]
pub(crate) struct MemoryArchive(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    events: VecDeque<Logged>,
    first: u64,
    bytes: usize,
}

impl Queue {
    fn drop_while(&mut self, drops: impl Fn(&Self, &Logged) -> bool) {
        while self.events.front().is_some_and(|oldest| drops(self, oldest)) {
            self.bytes -= self.events.pop_front().map_or(0, |oldest| oldest.size());
            self.first += 1;
        }
    }
}

impl MemoryArchive {
    /// Gives the number of the next event.
    pub(super) fn append(&self, Report { lapse, at }: Report, capacity: u64) -> u64 {
        let mut queue = self.0.lock();
        let number = queue.first + queue.events.len() as u64;
        let logged = Logged { number, at, lapse };
        queue.bytes += logged.size();
        queue.events.push_back(logged);
        queue.drop_while(|queue, oldest| {
            oldest.number < number
                && (queue.events.len() as u64 > capacity || queue.bytes > MAX_BYTES)
        });
        number + 1
    }
}

impl Archive for MemoryArchive {
    fn read(&self, from: u64, limit: usize) -> BoxFuture<'_, Result<Vec<Logged>, Error>> {
        let queue = self.0.lock();
        let start = queue.events.len().min(from.saturating_sub(queue.first) as usize);
        ready(Ok(queue.events.range(start..).take(limit).cloned().collect())).boxed()
    }

    fn first(&self) -> BoxFuture<'_, Result<u64, Error>> {
        ready(Ok(self.0.lock().first)).boxed()
    }

    fn trim(&self, trim: Trim) -> BoxFuture<'_, Result<(), Error>> {
        let mut queue = self.0.lock();
        queue.drop_while(|_, oldest| trim.drops(oldest.number, oldest.at, LINGER_MILLIS));
        let room = 2 * queue.events.len();
        queue.events.shrink_to(room);
        ready(Ok(())).boxed()
    }
}
