//! Which server the Sentinels name as the primary.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::RwLock;
use tokio::time::{sleep, timeout};

use super::{dialer::Dialer, node::Node};
use crate::{protocol::Error, sync::Background};

/// An old primary goes on acknowledging writes, which are then lost. So waiting for an error is not
/// enough, and the Sentinels are asked this often.
const POLL: Duration = Duration::from_millis(100);

pub(super) struct Sentinel {
    sentinels: Vec<Node>,
    name: String,
    /// With the epoch in which it was chosen. A Sentinel that lags behind names an older one.
    primary: RwLock<(u64, Arc<Node>)>,
    watcher: Background,
}

impl Sentinel {
    pub(super) async fn discover(
        sentinels: Vec<Dialer>,
        name: &str,
        primary: Dialer,
    ) -> Result<Arc<Self>, Error> {
        let sentinel = Arc::new(Self {
            sentinels: sentinels
                .into_iter()
                .map(|sentinel| Node::new(sentinel.without_database()))
                .collect(),
            name: name.into(),
            primary: RwLock::new((0, Arc::new(Node::new(primary)))),
            watcher: Background::default(),
        });
        sentinel.refresh().await?;
        let weak = Arc::downgrade(&sentinel);
        sentinel.watcher.start(async move {
            loop {
                sleep(POLL).await;
                let Some(sentinel) = weak.upgrade() else { return };
                let _ = sentinel.refresh().await;
            }
        });
        Ok(sentinel)
    }

    pub(super) fn primary(&self) -> Arc<Node> {
        Arc::clone(&self.primary.read().1)
    }

    pub(super) fn close(&self) {
        self.watcher.stop();
        self.sentinels.iter().for_each(Node::hang_up);
        self.primary().hang_up();
    }

    /// Asks all Sentinels. Once one has answered, the others get only a moment.
    async fn refresh(&self) -> Result<(), Error> {
        let mut answers: FuturesUnordered<_> =
            self.sentinels.iter().map(|sentinel| self.ask(sentinel)).collect();
        let (mut first, mut heard) = (Err(Error::store("no Sentinel answered")), 1);
        while first.is_err()
            && let Some(answer) = answers.next().await
        {
            first = answer;
        }
        let mut newest = first?;
        while let Ok(Some(answer)) = timeout(POLL, answers.next()).await {
            heard += usize::from(answer.is_ok());
            newest = answer.ok().filter(|answer| answer.0 > newest.0).unwrap_or(newest);
        }
        // If all name an older epoch, they have been set up anew. One that is down may know better.
        let all_answered = heard == self.sentinels.len();
        let (epoch, host, port) = newest;
        let mut primary = self.primary.write();
        if epoch >= primary.0 || all_answered {
            let dialer = primary.1.dialer.at(&host, port);
            if dialer.address() != primary.1.dialer.address() {
                primary.1 = Arc::new(Node::new(dialer));
            }
            primary.0 = epoch;
        }
        Ok(())
    }

    async fn ask(&self, sentinel: &Node) -> Result<(u64, String, u16), Error> {
        // The epoch comes first, so that it is never newer than the address.
        let state: HashMap<String, String> =
            sentinel.query(("SENTINEL", "MASTER", &self.name)).await?;
        let (host, port) =
            sentinel.query(("SENTINEL", "GET-MASTER-ADDR-BY-NAME", &self.name)).await?;
        Ok((
            state.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0),
            host,
            port,
        ))
    }
}
