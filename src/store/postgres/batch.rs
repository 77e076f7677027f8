//! Lets concurrent callers share a call. A lone caller never waits for others: a batch is whatever
//! has queued up while the calls before it were under way.

use std::{collections::VecDeque, sync::Arc};

use ahash::HashSet;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};

use super::database::{Database, interrupted, runtime};
use crate::protocol::{Error, Key};

/// Calls in flight. With two, the server works on one while the other travels or waits for the disk.
const WORKERS: usize = 2;
/// A batch takes no further job once it has this many keys, or bytes.
const FULL_KEYS: usize = 256;
const FULL_BYTES: u64 = 1 << 20;

pub(super) trait Job: Sized + Send + Sync + 'static {
    type Answer: Send;

    /// Whether two jobs with a key in common must go into different batches.
    const EXCLUSIVE: bool;

    fn ids(&self) -> impl Iterator<Item = &Key>;

    /// The bytes of the values that it sends.
    fn bytes(&self) -> u64;

    /// Gives an answer for each job, in order.
    fn run(
        database: &Arc<Database>,
        jobs: &[Self],
    ) -> impl Future<Output = Result<Vec<Self::Answer>, Error>> + Send;
}

type Reply<J> = oneshot::Sender<Result<<J as Job>::Answer, Error>>;

pub(super) struct Batcher<J: Job> {
    database: Arc<Database>,
    state: Mutex<State<J>>,
}

struct State<J: Job> {
    queue: VecDeque<Queued<J>>,
    workers: usize,
}

struct Queued<J: Job> {
    job: J,
    reply: Reply<J>,
    since: Instant,
}

impl<J: Job> Batcher<J> {
    pub(super) fn new(database: &Arc<Database>) -> Arc<Self> {
        let state = Mutex::new(State { queue: VecDeque::new(), workers: 0 });
        Arc::new(Self { database: Arc::clone(database), state })
    }

    pub(super) async fn submit(self: &Arc<Self>, job: J) -> Result<J::Answer, Error> {
        let (runtime, (reply, answer)) = (runtime()?, oneshot::channel());
        let needs_worker = {
            let mut state = self.state.lock();
            state.queue.push_back(Queued { job, reply, since: Instant::now() });
            let needs_worker = state.workers < WORKERS;
            state.workers += usize::from(needs_worker);
            needs_worker
        };
        if needs_worker {
            runtime.spawn(Worker { batcher: Arc::clone(self), is_counted: true }.work());
        }
        answer.await.unwrap_or_else(|_| Err(interrupted()))
    }

    /// During an outage each batch takes a whole time-out, so a long queue must not wait its turn.
    fn fail_overdue(&self, error: &Error) {
        let (Error::Unavailable(cause) | Error::OutcomeUnknown(cause)) = error else { return };
        let queue = &mut self.state.lock().queue;
        let is_overdue =
            |queued: &mut Queued<J>| queued.since.elapsed() >= self.database.pool.timeout;
        while let Some(queued) = queue.pop_front_if(is_overdue) {
            let _ = queued.reply.send(Err(Error::Unavailable(cause.clone())));
        }
    }
}

/// Runs batches until the queue is empty. It lives on the runtime of the caller that started it.
struct Worker<J: Job> {
    batcher: Arc<Batcher<J>>,
    is_counted: bool,
}

impl<J: Job> Worker<J> {
    async fn work(mut self) {
        while let Some((jobs, replies)) = self.next_batch() {
            match J::run(&self.batcher.database, &jobs).await {
                Ok(answers) => replies.into_iter().zip(answers).for_each(|(reply, answer)| {
                    let _ = reply.send(Ok(answer));
                }),
                Err(error) => {
                    self.batcher.fail_overdue(&error);
                    for reply in replies {
                        let _ = reply.send(Err(error.clone()));
                    }
                }
            }
        }
    }

    fn next_batch(&mut self) -> Option<(Vec<J>, Vec<Reply<J>>)> {
        let mut state = self.batcher.state.lock();
        let (mut jobs, mut replies, mut taken) = (Vec::new(), Vec::new(), HashSet::default());
        let (mut keys, mut bytes) = (0, 0);
        while keys < FULL_KEYS
            && bytes < FULL_BYTES
            && let Some(Queued { job, reply, .. }) =
                state.queue.pop_front_if(|next| !next.job.ids().any(|id| taken.contains(id)))
        {
            if reply.is_closed() {
                continue;
            }
            if J::EXCLUSIVE {
                taken.extend(job.ids().cloned());
            }
            (keys, bytes) = (keys + job.ids().count(), bytes + job.bytes());
            jobs.push(job);
            replies.push(reply);
        }
        if jobs.is_empty() {
            (state.workers, self.is_counted) = (state.workers - 1, false);
            return None;
        }
        Some((jobs, replies))
    }
}

/// A runtime that shuts down drops its workers. The next caller starts another, and those who are
/// queued get an error if no worker is left for them.
impl<J: Job> Drop for Worker<J> {
    fn drop(&mut self) {
        if self.is_counted {
            let mut state = self.batcher.state.lock();
            state.workers -= 1;
            if state.workers == 0 {
                state.queue.clear();
            }
        }
    }
}
