//! Pings an idle connection.
//!
//! A NAT or a load balancer drops an idle connection, and tells neither end. A write that was then
//! sent on it would have an unknown outcome. TCP's own keepalive would not reach past a proxy.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use redis::aio::MultiplexedConnection;
use tokio::time::{Instant, Sleep, sleep, timeout};

/// How long commands wait for a ping's answer, before they go to a new connection.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Keepalive {
    period: Duration,
    last_used: Instant,
    timer: Pin<Box<Sleep>>,
    /// Gives whether the server has answered.
    ping: Option<BoxFuture<'static, bool>>,
}

impl Keepalive {
    pub(super) fn new(period: Duration) -> Self {
        Self { period, last_used: Instant::now(), timer: Box::pin(sleep(period)), ping: None }
    }

    /// Call it when the connection becomes idle.
    pub(super) fn restart(&mut self, cx: &mut Context<'_>) {
        self.last_used = Instant::now();
        // A timer that fired while the connection was busy has to be set again.
        if self.timer.is_elapsed() {
            cx.waker().wake_by_ref();
        }
    }

    /// Whether `connection` is fit for a command. Pending while a ping awaits its answer.
    pub(super) fn poll_alive(
        &mut self,
        cx: &mut Context<'_>,
        connection: &MultiplexedConnection,
    ) -> Poll<bool> {
        loop {
            if let Some(ping) = &mut self.ping {
                if !ready!(ping.poll_unpin(cx)) {
                    return Poll::Ready(false);
                }
                (self.ping, self.last_used) = (None, Instant::now());
            }
            let idle = self.last_used.elapsed();
            if idle >= self.period {
                let mut connection = connection.clone();
                let ping = async move { connection.send_packed_command(&redis::cmd("PING")).await };
                // An error reply is an answer too.
                let answered = timeout(PATIENCE, ping).map(|reply| matches!(reply, Ok(Ok(_))));
                self.ping = Some(answered.boxed());
            } else if self.timer.poll_unpin(cx).is_ready() {
                self.timer.set(sleep(self.period - idle));
            } else {
                return Poll::Ready(true);
            }
        }
    }
}
