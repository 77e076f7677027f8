//! The writer's jobs, and which of them go next.
//!
//! The sweeper sends a few commits at a time. If each waited behind a write from every caller, a
//! thousand callers would add entries faster than it removes them, and the folder would grow without
//! end. So its commits go first, and while it is behind, other writes keep to a share of its pace.

use std::{
    collections::VecDeque,
    fs::File,
    mem,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

use super::{change::Change, events::Unread};
use crate::protocol::{Error, Key, LogOp, LogReply};

const MAX_BATCH_JOBS: usize = 1024;
const MAX_BATCH_BYTES: u64 = 1 << 20;
/// A commit that reclaims this many keys is taken as a sign that more are due.
const LARGE_RECLAIM: usize = 200;
/// How long after such a commit the other writes wait for the next, once they have had their share.
const PACING: Duration = Duration::from_millis(50);

pub(super) type Reply<T> = oneshot::Sender<Result<T, Error>>;

pub(super) enum Job {
    Write(Change, Reply<bool>),
    Clear(Key, Reply<()>),
    Log(Box<LogOp>, Reply<(LogReply, Unread)>),
    /// Closes a file, which can take a while, and removes it if it is an upload that no entry uses.
    Release {
        file: File,
        upload: Option<u128>,
    },
    Close,
}

impl Job {
    /// How many keys it removes, if it is a commit that only removes what it has checked.
    fn reclaims(&self) -> Option<usize> {
        let Self::Write(Change::Commit(commit), _) = self else { return None };
        let is_reclaim = commit.puts.is_empty() && commit.checks.len() >= commit.deletes.len();
        is_reclaim.then_some(commit.deletes.len())
    }

    /// Whether it may overtake writes whose callers have had no answer yet.
    fn goes_first(&self) -> bool {
        matches!(self, Self::Log(..) | Self::Write(Change::Ack { .. }, _))
            || self.reclaims().is_some_and(|keys| keys > 1)
    }
}

pub(super) struct Queue {
    incoming: Receiver<Job>,
    first: Vec<Job>,
    in_order: VecDeque<Job>,
    /// How many more jobs of `in_order` may go before `paced_until`.
    share: usize,
    paced_until: Instant,
}

impl Queue {
    pub(super) fn new(incoming: Receiver<Job>) -> Self {
        let (first, in_order) = (Vec::new(), VecDeque::new());
        Self { incoming, first, in_order, share: 0, paced_until: Instant::now() }
    }

    /// The jobs that can share a commit. A `Clear` or a `Close` is the last. If no job comes within
    /// `patience`, the batch is empty.
    pub(super) fn next_batch(&mut self, patience: Duration) -> Vec<Job> {
        self.receive(match (self.in_order.is_empty(), self.share) {
            (true, _) => patience,
            (false, 0) => self.paced_until.saturating_duration_since(Instant::now()),
            (false, _) => Duration::ZERO,
        });
        let (mut batch, now) = (mem::take(&mut self.first), Instant::now());
        if let Some(keys) = batch.iter().filter_map(Job::reclaims).reduce(|a, b| a + b) {
            let pacing = if keys >= LARGE_RECLAIM { PACING } else { Duration::ZERO };
            (self.share, self.paced_until) = (keys * 3 / 4, now + pacing);
        }
        let is_paced = now < self.paced_until;
        let (mut room, mut bytes) = (if is_paced { self.share } else { MAX_BATCH_JOBS }, 0);
        while room > 0
            && bytes < MAX_BATCH_BYTES
            && let Some(job) = self.in_order.pop_front()
        {
            (room, self.share) = (room - 1, self.share.saturating_sub(1));
            match &job {
                Job::Write(change, _) => bytes += change.added_bytes(),
                Job::Clear(..) | Job::Close => room = 0,
                Job::Log(..) | Job::Release { .. } => {}
            }
            batch.push(job);
        }
        batch
    }

    fn receive(&mut self, patience: Duration) {
        let awaited = match self.incoming.recv_timeout(patience) {
            Ok(job) => job,
            Err(RecvTimeoutError::Timeout) => return,
            Err(RecvTimeoutError::Disconnected) => Job::Close,
        };
        for job in [awaited].into_iter().chain(self.incoming.try_iter()) {
            if job.goes_first() { self.first.push(job) } else { self.in_order.push_back(job) }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::protocol::{Check, Commit, Guard, Timestamp};

    fn job(change: Change) -> Job {
        Job::Write(change, oneshot::channel().0)
    }

    fn reclaim(keys: usize) -> Job {
        let mut commit = Commit::new(Timestamp::NEVER);
        commit.checks = vec![Check { key: Key::default(), version: None }; keys];
        commit.deletes = vec![Key::default(); keys];
        job(Change::Commit(Box::new(commit)))
    }

    #[test]
    fn a_sweeper_that_is_behind_removes_more_than_a_crowd_adds_and_holds_nobody_up_for_good() {
        let (jobs, incoming) = mpsc::channel();
        let mut queue = Queue::new(incoming);
        for _ in 0..1000 {
            let write = Change::Guarded { key: Key::default(), record: None, guard: Guard::Always };
            jobs.send(job(write)).unwrap();
        }
        jobs.send(reclaim(256)).unwrap();
        let batch = queue.next_batch(Duration::ZERO);
        assert_eq!((batch[0].reclaims(), batch.len()), (Some(256), 1 + 192));
        assert_eq!(queue.next_batch(Duration::MAX).len(), 1000 - 192);
    }
}
