//! The one thread that changes the folder. The writes that are queued when it looks share a commit.

use std::{
    fs::File,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use tokio::sync::{oneshot, watch};

use super::{
    change::Change,
    committer::Committer,
    events::{Log, Unread},
    failure::io_error,
    files::blocking,
    orphans::Orphans,
    queue::{Job, Queue, Reply},
    rows,
};
use crate::protocol::{Error, Key, LogOp, LogReply};

/// How many keys one commit of a `Clear` removes.
const CLEAR_SLICE: usize = 4096;
/// How often the writer checks whether a purge is due.
const TICK: Duration = Duration::from_secs(1);

/// Each call queues its job at once. The job runs whether or not the future is awaited.
#[derive(Clone)]
pub(super) struct Writer {
    jobs: mpsc::Sender<Job>,
    closed: watch::Receiver<Option<Result<(), Error>>>,
}

impl Writer {
    pub(super) fn start(mut committer: Committer) -> Result<Self, Error> {
        let log = Log::open(&mut committer)?;
        let (jobs, queue) = mpsc::channel();
        let (report, closed) = watch::channel(None);
        let work = move || {
            let orphans = Orphans::new(Arc::clone(&committer.database));
            let mut worker = Worker { committer, log, orphans };
            worker.serve(Queue::new(queue));
            report.send_replace(Some(worker.close()));
        };
        thread::Builder::new().name("tower-ttl-disk".into()).spawn(work).map_err(io_error)?;
        Ok(Self { jobs, closed })
    }

    pub(super) fn apply(
        &self,
        change: Change,
    ) -> impl Future<Output = Result<bool, Error>> + use<> {
        answer(self.ask(|reply| Job::Write(change, reply)))
    }

    pub(super) fn clear(&self, prefix: Key) -> impl Future<Output = Result<(), Error>> + use<> {
        answer(self.ask(|reply| Job::Clear(prefix, reply)))
    }

    pub(super) fn log(
        &self,
        op: Box<LogOp>,
    ) -> impl Future<Output = Result<(LogReply, Unread), Error>> + use<> {
        answer(self.ask(|reply| Job::Log(op, reply)))
    }

    pub(super) fn release(&self, file: File, upload: Option<u128>) {
        let _ = self.jobs.send(Job::Release { file, upload });
    }

    /// Ends once all earlier writes are done and the folder can be opened again.
    pub(super) fn close(&self) -> impl Future<Output = Result<(), Error>> + use<> {
        let _ = self.jobs.send(Job::Close);
        let mut closed = self.closed.clone();
        async move {
            closed.wait_for(Option::is_some).await.map_err(Error::store)?.clone().unwrap_or(Ok(()))
        }
    }

    fn ask<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> oneshot::Receiver<Result<T, Error>> {
        let (reply, answer) = oneshot::channel();
        let _ = self.jobs.send(job(reply));
        answer
    }
}

/// When Tokio's time is paused, as in a test, it jumps ahead whenever no task has work, and would fire
/// every time-out while the writer works. It stands still only for a wait on a blocking thread.
async fn answer<T: Send + 'static>(
    answer: oneshot::Receiver<Result<T, Error>>,
) -> Result<T, Error> {
    let [before, after] = [(); 2].map(|()| tokio::time::Instant::now());
    if before == after {
        return blocking(|| answer.blocking_recv().unwrap_or(Err(Error::Closed))).await;
    }
    answer.await.unwrap_or(Err(Error::Closed))
}

struct Worker {
    committer: Committer,
    log: Log,
    orphans: Orphans,
}

impl Worker {
    fn serve(&mut self, mut queue: Queue) {
        let mut next_tick = Instant::now() + TICK;
        loop {
            let patience = if self.orphans.remove_some_leftovers() {
                Duration::ZERO
            } else if self.committer.engine.has_garbage() || self.orphans.is_waiting() {
                TICK
            } else {
                Duration::MAX
            };
            if !self.run(queue.next_batch(patience)) {
                return;
            }
            if Instant::now() >= next_tick {
                self.committer.engine.purge_if_due();
                next_tick = Instant::now() + TICK;
            }
        }
    }

    /// Says whether the store stays open.
    fn run(&mut self, jobs: Vec<Job>) -> bool {
        let (mut changes, mut replies, mut log_ops) = (Vec::new(), Vec::new(), Vec::new());
        let (mut clear, mut closing) = (None, false);
        for job in jobs {
            match job {
                Job::Write(change, reply) => {
                    changes.push(change);
                    replies.push(reply);
                }
                Job::Log(op, reply) => log_ops.push((op, reply)),
                Job::Release { file, upload } => {
                    drop(file);
                    self.committer.released.extend(upload);
                }
                Job::Clear(prefix, reply) => clear = Some((prefix, reply)),
                Job::Close => closing = true,
            }
        }
        let results = self.committer.apply(&changes);
        self.remove_released();
        for ((change, reply), result) in changes.iter().zip(replies).zip(results) {
            if let (Change::Ack { group, number }, Ok(_)) = (change, &result) {
                self.log.end_lease(group, *number);
            }
            let _ = reply.send(result);
        }
        for (op, reply) in log_ops {
            let answer = self.log.answer(*op, &mut self.committer);
            self.remove_released();
            let _ = reply.send(answer);
        }
        if let Some((prefix, reply)) = clear {
            let _ = reply.send(self.clear(&prefix));
        }
        !closing
    }

    fn clear(&mut self, prefix: &Key) -> Result<(), Error> {
        let (tree, mut after) = (Arc::clone(&self.committer.database.tree), None);
        loop {
            let found: Vec<_> = tree.scan_after(&rows::entry(prefix), after, |entries| {
                entries.take(CLEAR_SLICE).map(|entry| Ok(entry?.0)).collect()
            })?;
            self.committer.commit(|transaction| {
                found.iter().try_for_each(|row| {
                    let key = Key::new(&row[rows::ENTRIES.len()..]);
                    transaction.replace(&key, &transaction.previous(&key)?, None)
                })
            })?;
            self.remove_released();
            after = found.get(CLEAR_SLICE - 1).cloned();
            if after.is_none() {
                return Ok(());
            }
        }
    }

    fn remove_released(&mut self) {
        self.orphans.remove_unused(self.committer.released.drain(..));
    }

    fn close(mut self) -> Result<(), Error> {
        // If these rows are lost, the only effect is that some events are delivered again.
        let _ = self.committer.save_deferred();
        let Committer { database, engine, .. } = self.committer;
        database.hot.clear();
        let closed = engine.close();
        database.folder.release().and(closed)
    }
}
