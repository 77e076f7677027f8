//! One server, and a connection to it that is opened again when it breaks.
//!
//! redis-rs's own connection manager cannot tell a command that was never sent from one whose reply
//! was lost, and keeps a connection that has stopped answering.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use redis::{Cmd, ToRedisArgs};
use tokio::sync::{
    mpsc::{self, UnboundedSender, error::SendError},
    oneshot,
};

use super::{
    batch::{Job, command_bytes},
    connection_config::ConnectionConfig,
    failure::{CommandResult, Failure},
    outage::Outage,
    pipeline,
};
use crate::sync::Backlog;

pub(crate) struct Node {
    pub(crate) config: ConnectionConfig,
    queue: Mutex<Option<UnboundedSender<Job>>>,
    connections_opened: AtomicU64,
    backlog: Arc<Backlog>,
    pub(super) outage: Arc<Outage>,
}

impl Node {
    pub(crate) fn new(config: ConnectionConfig) -> Self {
        Self {
            config,
            queue: Mutex::new(None),
            connections_opened: AtomicU64::new(0),
            backlog: Arc::default(),
            outage: Arc::default(),
        }
    }

    /// Waits until the backlog has room for another command.
    pub(super) async fn room(&self) -> Result<(), Failure> {
        if self.backlog.is_full() {
            Box::pin(self.backlog.room()).await.map_err(|_| Failure::Overloaded)?;
        }
        Ok(())
    }

    /// Sends `args` once. With `asking`, a Cluster node takes them for a slot that it is importing.
    pub(crate) fn send(
        &self,
        args: &impl ToRedisArgs,
        asking: bool,
    ) -> impl Future<Output = CommandResult> + Send {
        let mut command = Cmd::with_capacity(6, 256);
        command.arg(args);
        let (caller, answer) = oneshot::channel();
        let share = self.backlog.add(command_bytes(&command));
        self.enqueue(Job { command, asking, caller, share });
        answer.map(|answer| {
            let ended = || io::Error::other("the connection's runtime shut down").into();
            answer.unwrap_or_else(|_| Err(Failure::Lost(ended())))
        })
    }

    /// One try at a command that changes no key.
    #[cfg(any(feature = "redis-cluster", feature = "redis-sentinel"))]
    pub(crate) async fn query<T: redis::FromRedisValue>(
        &self,
        args: impl ToRedisArgs,
    ) -> Result<T, crate::protocol::Error> {
        use super::failure::{Effect, parse};
        parse(self.send(&args, false).await, Effect::Repeatable)
    }

    /// While this count stays the same, all replies come from one server process.
    pub(crate) fn connections_opened(&self) -> u64 {
        self.connections_opened.load(Ordering::Relaxed)
    }

    /// Closes the connection, once the commands that were sent have their replies.
    pub(crate) fn disconnect(&self) {
        *self.queue.lock() = None;
    }

    fn enqueue(&self, job: Job) {
        let mut queue = self.queue.lock();
        let sent = match &*queue {
            Some(queue) => queue.send(job),
            None => Err(SendError(job)),
        };
        if let Err(SendError(job)) = sent {
            let (sender, jobs) = mpsc::unbounded_channel();
            let _ = queue.insert(sender).send(job);
            self.connections_opened.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(pipeline::serve(self.config.clone(), Arc::clone(&self.outage), jobs));
        }
    }
}
