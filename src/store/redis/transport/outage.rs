//! Whether a server is known to be down, so that each call need not find that out for itself.

use std::{
    future::pending,
    io,
    pin::pin,
    time::{Duration, Instant},
};

use futures_util::future::select;
use parking_lot::Mutex;
use tokio::{sync::mpsc::UnboundedReceiver, time::sleep};

use super::{batch::Job, failure::Failure};

/// A server is down once no connection to it has opened for this long.
const DOWN_AFTER: Duration = Duration::from_secs(1);
/// How long commands then wait for each attempt to connect, in case the server is back.
const PATIENCE: Duration = Duration::from_millis(500);

/// When the first of the latest failed attempts to connect began.
#[derive(Default)]
pub(super) struct Outage(Mutex<Option<Instant>>);

impl Outage {
    pub(super) fn is_known(&self) -> bool {
        self.0.lock().is_some_and(|since| since.elapsed() >= DOWN_AFTER)
    }

    /// Awaits `connecting`. While that hangs on a server that is down, the jobs in `queue` fail.
    pub(super) async fn connect<T>(
        &self,
        connecting: impl Future<Output = Result<T, Failure>>,
        queue: &mut UnboundedReceiver<Job>,
    ) -> Result<T, Failure> {
        let began = Instant::now();
        let turn_jobs_away = async {
            if self.is_known() {
                sleep(PATIENCE).await;
                while let Some(job) = queue.recv().await {
                    let timed_out = io::Error::from(io::ErrorKind::TimedOut).into();
                    let _ = job.caller.send(Err(Failure::NotSent(timed_out)));
                }
            }
            pending().await
        };
        let connected = select(pin!(connecting), pin!(turn_jobs_away)).await.factor_first().0;
        let mut since = self.0.lock();
        *since = connected.is_err().then(|| since.unwrap_or(began));
        connected
    }
}
