//! Commands of several callers that go to the server together, and their replies.

use std::{
    pin::Pin,
    task::Context,
    time::{Duration, Instant},
};

use futures_core::future::BoxFuture;
use futures_util::{
    FutureExt,
    future::{MaybeDone, maybe_done},
};
use redis::{Arg, Cmd, Pipeline, RedisResult, Value, aio::MultiplexedConnection};
use tokio::{sync::oneshot, task::coop::unconstrained};

use super::{
    failure::{CommandResult, Failure},
    role::{is_replica, role_query},
};
use crate::sync::Share;

/// A batch is copied into one buffer, and its replies are held until the last has come. So it ends
/// once either comes to about this much.
pub(super) const BATCH_BYTES: usize = 64 << 10;

/// A primary that is demoted keeps its connections and goes on answering reads. So a batch with a
/// read also asks for the role, unless one did less than this long ago.
const ROLE_CHECK_INTERVAL: Duration = Duration::from_millis(1);

pub(crate) struct Job {
    pub(crate) command: Cmd,
    pub(crate) asking: bool,
    pub(crate) caller: oneshot::Sender<CommandResult>,
    pub(super) share: Share,
}

struct Caller {
    sender: oneshot::Sender<CommandResult>,
    /// Whether the caller's reply follows that to an `ASKING`.
    asking: bool,
    is_read: bool,
    _share: Share,
}

pub(super) struct Batch {
    callers: Vec<Caller>,
    /// Whether the last reply is the server's role.
    checks_role: bool,
    pub(super) replies: MaybeDone<BoxFuture<'static, RedisResult<Vec<Value>>>>,
}

impl Batch {
    /// Takes as many of `jobs` as fit.
    pub(super) fn send(
        cx: &mut Context<'_>,
        mut connection: MultiplexedConnection,
        jobs: impl ExactSizeIterator<Item = Job>,
        next_role_check: &mut Option<Instant>,
    ) -> Self {
        let mut pipeline = Pipeline::with_capacity(jobs.len());
        let (mut callers, mut bytes) = (Vec::with_capacity(jobs.len()), 0);
        for Job { command, asking, caller, share } in jobs {
            if asking {
                pipeline.cmd("ASKING");
            }
            bytes += command_bytes(&command);
            callers.push(Caller {
                sender: caller,
                asking,
                is_read: is_read(&command),
                _share: share,
            });
            pipeline.add_command(command);
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        let checks_role = callers.iter().any(|caller| caller.is_read)
            && next_role_check.is_some_and(|due| due <= Instant::now());
        if checks_role {
            pipeline.add_command(role_query());
            *next_role_check = Some(Instant::now() + ROLE_CHECK_INTERVAL);
        }
        let replies =
            async move { connection.send_packed_commands(&pipeline, 0, pipeline.len()).await };
        // The first poll queues the batch, which tokio's budget must not put off.
        let mut replies = maybe_done(unconstrained(replies).boxed());
        let _ = replies.poll_unpin(cx);
        Self { callers, checks_role, replies }
    }

    pub(super) fn len(&self) -> usize {
        self.callers.len()
    }

    pub(super) fn reply_bytes(&self) -> usize {
        let MaybeDone::Done(Ok(replies)) = &self.replies else { return 0 };
        replies.iter().map(value_bytes).sum()
    }

    /// Hands out the replies that have come, and says whether the connection is still usable.
    ///
    /// A role check that fails sets `distrust`, which then replaces the reply to each read.
    pub(super) fn answer(mut self, distrust: &mut Option<Failure>) -> bool {
        let replies = Pin::new(&mut self.replies).take_output();
        let (mut replies, lost) = match replies.expect("the batch was awaited") {
            Ok(replies) => (replies.into_iter(), None),
            Err(error) => (Vec::new().into_iter(), Some(error)),
        };
        if self.checks_role && replies.next_back().is_some_and(|hello| is_replica(&hello)) {
            *distrust = Some(Failure::Replica);
        } else if self.checks_role
            && let Some(error) = &lost
        {
            *distrust = Some(Failure::Lost(error.clone()));
        }
        let mut usable = lost.is_none() && distrust.is_none();
        for Caller { sender, asking, is_read, .. } in self.callers {
            let answer = match (&lost, replies.nth(asking.into()).unwrap_or_default()) {
                (Some(error), _) => Err(Failure::Lost(error.clone())),
                _ if is_read && let Some(failure) = distrust => Err(failure.clone()),
                (None, Value::ServerError(error)) => {
                    // After a failover, the same name may lead to the new primary.
                    usable &= error.code() != "READONLY";
                    Err(Failure::Refused(error.into()))
                }
                (None, reply) => Ok(reply),
            };
            let _ = sender.send(answer);
        }
        usable
    }
}

/// Whether a replica would answer `command`. It refuses writes, and every script that may write.
fn is_read(command: &Cmd) -> bool {
    let name = command.args_iter().next();
    matches!(name, Some(Arg::Simple(b"GET" | b"MGET" | b"HGET" | b"HMGET" | b"SCAN" | b"XRANGE")))
}

pub(super) fn command_bytes(command: &Cmd) -> usize {
    command.args_iter().map(|arg| if let Arg::Simple(bytes) = arg { bytes.len() } else { 0 }).sum()
}

fn value_bytes(value: &Value) -> usize {
    match value {
        Value::BulkString(bytes) => bytes.len(),
        Value::Array(values) => values.iter().map(value_bytes).sum(),
        _ => 0,
    }
}
