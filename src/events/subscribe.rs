//! Reading a log: all of it, or a share of it as the member of a group.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::{archive::Logged, listener::listen, log::EventLog, member::join};
use crate::protocol::{Ack, Error, Expirations, Expired, Subscription, Timestamp};

/// How often a member looks for leases that have ended, and how long a reader rests after an error.
pub(super) const PAUSE: Duration = Duration::from_millis(50);

impl EventLog {
    pub(crate) async fn subscribe(
        self: Arc<Self>,
        subscription: Subscription,
        now: impl Fn() -> Timestamp + Send + Sync + 'static,
    ) -> Result<Expirations, Error> {
        match subscription.group_key() {
            Some(group) => join(self, group, subscription, Box::new(now)).await,
            None => Ok(listen(self, subscription.prefix)),
        }
    }

    pub(super) fn event(&self, logged: Logged, ack: Option<Ack>) -> Expired {
        let id = format!("{:016x}-{}", self.id, logged.number);
        Expired { lapse: logged.lapse, id, ack }
    }

    /// `None` once the archive is closed.
    pub(super) async fn read(&self, from: u64, limit: usize) -> Option<Result<Vec<Logged>, Error>> {
        match self.archive.read(from, limit).await {
            Err(Error::Closed) => None,
            Err(error) => {
                sleep(PAUSE).await;
                Some(Err(error))
            }
            page => Some(page),
        }
    }
}
