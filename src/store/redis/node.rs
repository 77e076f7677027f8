//! One server, and a line to it that is made again when it breaks.
//!
//! redis-rs's own connection manager cannot tell a command that was never sent from one whose reply
//! was lost, and keeps a connection that has stopped answering.

use std::{
    io,
    sync::atomic::{AtomicU64, Ordering},
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use redis::{Cmd, ToRedisArgs};
use tokio::sync::{
    mpsc::{self, UnboundedSender, error::SendError},
    oneshot,
};

use super::{
    dialer::Dialer,
    failure::{Answer, Failure},
    line::{self, Job},
};

pub(super) struct Node {
    pub(super) dialer: Dialer,
    line: Mutex<Option<UnboundedSender<Job>>>,
    lines_opened: AtomicU64,
}

impl Node {
    pub(super) fn new(dialer: Dialer) -> Self {
        Self { dialer, line: Mutex::new(None), lines_opened: AtomicU64::new(0) }
    }

    /// Sends `words` once. With `asking`, a Cluster node takes them for a slot that it is importing.
    pub(super) fn send(
        &self,
        words: &impl ToRedisArgs,
        asking: bool,
    ) -> impl Future<Output = Answer> + Send {
        let mut command = Cmd::with_capacity(6, 256);
        command.arg(words);
        let (caller, answer) = oneshot::channel();
        self.enqueue(Job { command, asking, caller });
        answer.map(|answer| {
            let ended = || io::Error::other("the connection's runtime shut down").into();
            answer.unwrap_or_else(|_| Err(Failure::Lost(ended())))
        })
    }

    /// One try at a command that changes no key.
    #[cfg(any(feature = "redis-cluster", feature = "redis-sentinel"))]
    pub(super) async fn query<T: redis::FromRedisValue>(
        &self,
        words: impl ToRedisArgs,
    ) -> Result<T, crate::protocol::Error> {
        use super::failure::{Effect, parse};
        parse(self.send(&words, false).await, Effect::Repeatable)
    }

    /// While this stays the same, all answers come from one server process.
    pub(super) fn lines_opened(&self) -> u64 {
        self.lines_opened.load(Ordering::Relaxed)
    }

    /// What has been sent is still answered.
    pub(super) fn hang_up(&self) {
        *self.line.lock() = None;
    }

    fn enqueue(&self, job: Job) {
        let mut line = self.line.lock();
        let sent = match &*line {
            Some(line) => line.send(job),
            None => Err(SendError(job)),
        };
        if let Err(SendError(job)) = sent {
            let (sender, queue) = mpsc::unbounded_channel();
            let _ = line.insert(sender).send(job);
            self.lines_opened.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(line::serve(self.dialer.clone(), queue));
        }
    }
}
