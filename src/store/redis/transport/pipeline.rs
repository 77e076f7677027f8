//! The task that has one connection, and sends the commands of all callers on it in batches.
//!
//! A caller only queues its command and waits. So one that is polled late, or dropped, holds up no
//! other, and a whole batch needs only one timer and one trip through redis-rs.

use std::{
    collections::VecDeque,
    future::poll_fn,
    io,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Instant,
};

use futures_util::FutureExt;
use redis::PushKind;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::{
    batch::{BATCH_BYTES, Batch, Job},
    connection::Connection,
    connection_config::ConnectionConfig,
    failure::Failure,
    keepalive::Keepalive,
    outage::Outage,
};

/// Connects, and serves `queue` until its sender is dropped or the connection is no longer usable.
pub(super) async fn serve(
    config: ConnectionConfig,
    outage: Arc<Outage>,
    mut queue: UnboundedReceiver<Job>,
) {
    let (on_disconnect, disconnected) = mpsc::unbounded_channel();
    let connecting = config.connect(move |push| {
        if push.kind == PushKind::Disconnection {
            let _ = on_disconnect.send(());
        }
    });
    let connection = match outage.connect(connecting, &mut queue).await {
        Ok(connection) => connection,
        Err(failure) => return reject_all(queue, failure).await,
    };
    let mut driver = Driver {
        connection,
        disconnected,
        keepalive: Keepalive::new(config.keepalive),
        batches: VecDeque::new(),
        waiting: 0,
        reply_bytes: 0,
        next_role_check: config.checks_role.then(Instant::now),
        distrust: None,
    };
    let mut arrived = Vec::new();
    poll_fn(|cx| driver.poll(cx, &mut queue, &mut arrived)).await;
    reject_all(queue, Failure::NotSent(io::Error::from(io::ErrorKind::NotConnected).into())).await;
    for mut batch in driver.batches {
        (&mut batch.replies).await;
        batch.answer(&mut driver.distrust);
    }
}

async fn reject_all(mut queue: UnboundedReceiver<Job>, failure: Failure) {
    queue.close();
    while let Some(job) = queue.recv().await {
        let _ = job.caller.send(Err(failure.clone()));
    }
}

/// The state of one open connection.
struct Driver {
    connection: Connection,
    disconnected: UnboundedReceiver<()>,
    keepalive: Keepalive,
    /// The batches that await their replies. Replies and time-outs come in this order.
    batches: VecDeque<Batch>,
    /// How many callers `batches` have.
    waiting: usize,
    /// The mean size of the last batch's replies, as a guess at the next ones.
    reply_bytes: usize,
    /// `None` if this server's role is not checked.
    next_role_check: Option<Instant>,
    /// Set once a role check has failed. Reads from then on get this in place of their replies.
    distrust: Option<Failure>,
}

impl Driver {
    /// Sends queued jobs and hands out replies. Ready once the connection is to be given up.
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        queue: &mut UnboundedReceiver<Job>,
        arrived: &mut Vec<Job>,
    ) -> Poll<()> {
        if self.disconnected.poll_recv(cx).is_ready() {
            return Poll::Ready(());
        }
        if self.batches.is_empty() && !ready!(self.keepalive.poll_alive(cx, &self.connection)) {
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
                let (connection, jobs) = (self.connection.clone(), jobs.by_ref().take(most));
                let batch = Batch::send(cx, connection, jobs, &mut self.next_role_check);
                self.waiting += batch.len();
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
            self.waiting -= oldest.len();
            self.reply_bytes = oldest.reply_bytes() / oldest.len();
            if !self.batches.pop_front().is_some_and(|batch| batch.answer(&mut self.distrust)) {
                return Poll::Ready(());
            }
            if self.batches.is_empty() {
                self.keepalive.restart(cx);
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
