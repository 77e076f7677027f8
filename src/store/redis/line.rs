//! The task that has one connection, and sends the commands of all callers on it in batches.
//!
//! A caller only queues its command and waits. So one that is polled late, or dropped, holds up no
//! other, and a whole batch needs only one timer and one trip through redis-rs.

use std::{
    collections::VecDeque,
    future::poll_fn,
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::future::BoxFuture;
use futures_util::{
    FutureExt,
    future::{MaybeDone, maybe_done},
};
use redis::{Arg, Cmd, Pipeline, PushKind, RedisResult, Value, aio::MultiplexedConnection};
use tokio::{
    sync::{
        mpsc::{self, UnboundedReceiver},
        oneshot,
    },
    task::coop::unconstrained,
};

use super::{
    dialer::Dialer,
    failure::{Answer, Failure},
};

/// A batch is copied into one buffer, and its replies are held until the last has come. So it ends
/// once either comes to about this much.
const BATCH_BYTES: usize = 64 << 10;

pub(super) struct Job {
    pub(super) command: Cmd,
    pub(super) asking: bool,
    pub(super) caller: oneshot::Sender<Answer>,
}

/// Connects, and serves `queue` until its sender is dropped or the connection is no longer of use.
pub(super) async fn serve(dialer: Dialer, mut queue: UnboundedReceiver<Job>) {
    let (tell, disconnected) = mpsc::unbounded_channel();
    let dialed = dialer.dial(move |push| {
        if push.kind == PushKind::Disconnection {
            let _ = tell.send(());
        }
    });
    let (error, batches) = match dialed.await {
        Ok(connection) => {
            let mut line = Line {
                connection,
                disconnected,
                batches: VecDeque::new(),
                waiting: 0,
                reply_bytes: 0,
            };
            let mut arrived = Vec::new();
            poll_fn(|cx| line.poll(cx, &mut queue, &mut arrived)).await;
            (io::Error::from(io::ErrorKind::NotConnected).into(), line.batches)
        }
        Err(error) => (error, VecDeque::new()),
    };
    queue.close();
    while let Some(job) = queue.recv().await {
        let _ = job.caller.send(Err(Failure::NotSent(error.clone())));
    }
    for mut batch in batches {
        (&mut batch.replies).await;
        batch.answer();
    }
}

struct Line {
    connection: MultiplexedConnection,
    disconnected: UnboundedReceiver<()>,
    /// Sent, and not yet answered. Replies and time-outs come in this order.
    batches: VecDeque<Batch>,
    /// How many callers those have.
    waiting: usize,
    /// The mean size of the last batch's replies, as a guess at the next ones.
    reply_bytes: usize,
}

impl Line {
    /// Ready once no more is to be sent.
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        queue: &mut UnboundedReceiver<Job>,
        arrived: &mut Vec<Job>,
    ) -> Poll<()> {
        if self.disconnected.poll_recv(cx).is_ready() {
            return Poll::Ready(());
        }
        while let Poll::Ready(count) = queue.poll_recv_many(cx, arrived, usize::MAX) {
            if count == 0 {
                return Poll::Ready(());
            }
            arrived.retain(|job| !job.caller.is_closed());
            let most = share_of(self.waiting + arrived.len())
                .min(BATCH_BYTES.div_ceil(self.reply_bytes.max(1)));
            let mut jobs = arrived.drain(..);
            while jobs.len() > 0 {
                let batch = Batch::send(cx, self.connection.clone(), jobs.by_ref().take(most));
                self.waiting += batch.callers.len();
                self.batches.push_back(batch);
            }
        }
        let held_back = self.waiting - share_of(self.waiting);
        while let Some(oldest) = self.batches.front_mut() {
            if self.waiting <= held_back {
                cx.waker().wake_by_ref();
                break;
            }
            ready!(oldest.replies.poll_unpin(cx));
            self.waiting -= oldest.callers.len();
            self.reply_bytes = oldest.reply_bytes() / oldest.callers.len();
            if !self.batches.pop_front().is_some_and(Batch::answer) {
                return Poll::Ready(());
            }
        }
        Poll::Pending
    }
}

/// How many of `callers` go in one batch, and are answered before other tasks get a turn. If all
/// moved in step, the app and the server would each sit idle while the other works.
fn share_of(callers: usize) -> usize {
    callers.div_ceil(2)
}

struct Batch {
    /// Each with whether its reply follows that to an `ASKING`.
    callers: Vec<(oneshot::Sender<Answer>, bool)>,
    replies: MaybeDone<BoxFuture<'static, RedisResult<Vec<Value>>>>,
}

impl Batch {
    /// Takes as many of `jobs` as fit.
    fn send(
        cx: &mut Context<'_>,
        mut connection: MultiplexedConnection,
        jobs: impl ExactSizeIterator<Item = Job>,
    ) -> Self {
        let mut pipeline = Pipeline::with_capacity(jobs.len());
        let (mut callers, mut bytes) = (Vec::with_capacity(jobs.len()), 0);
        for Job { command, asking, caller } in jobs {
            if asking {
                pipeline.cmd("ASKING");
            }
            bytes += command_bytes(&command);
            pipeline.add_command(command);
            callers.push((caller, asking));
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        let replies =
            async move { connection.send_packed_commands(&pipeline, 0, pipeline.len()).await };
        // The first poll hands it over, which tokio's budget must not put off.
        let mut replies = maybe_done(unconstrained(replies).boxed());
        let _ = replies.poll_unpin(cx);
        Self { callers, replies }
    }

    fn reply_bytes(&self) -> usize {
        let MaybeDone::Done(Ok(replies)) = &self.replies else { return 0 };
        replies.iter().map(value_bytes).sum()
    }

    /// Hands out the replies that have come, and says whether the connection is still of use.
    fn answer(mut self) -> bool {
        let replies = Pin::new(&mut self.replies).take_output();
        let (mut replies, lost) = match replies.expect("the batch was awaited") {
            Ok(replies) => (replies.into_iter(), None),
            Err(error) => (Vec::new().into_iter(), Some(error)),
        };
        let mut of_use = lost.is_none();
        for (caller, asking) in self.callers {
            let answer = match (&lost, replies.nth(asking.into()).unwrap_or_default()) {
                (Some(error), _) => Err(Failure::Lost(error.clone())),
                (None, Value::ServerError(error)) => {
                    // After a failover, the same name may lead to the new primary.
                    of_use &= error.code() != "READONLY";
                    Err(Failure::Refused(error.into()))
                }
                (None, reply) => Ok(reply),
            };
            let _ = caller.send(answer);
        }
        of_use
    }
}

fn command_bytes(command: &Cmd) -> usize {
    command.args_iter().map(|arg| if let Arg::Simple(bytes) = arg { bytes.len() } else { 0 }).sum()
}

fn value_bytes(value: &Value) -> usize {
    match value {
        Value::BulkString(bytes) => bytes.len(),
        Value::Array(values) => values.iter().map(value_bytes).sum(),
        _ => 0,
    }
}
