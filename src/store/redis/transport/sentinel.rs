//! Which server the Sentinels name as the primary.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::RwLock;
use tokio::time::{sleep, timeout};

use super::{connection_config::ConnectionConfig, node::Node};
use crate::{
    protocol::Error,
    sync::{Background, Supervisor},
};

/// An old primary goes on acknowledging writes, which are then lost. So waiting for an error is not
/// enough, and the Sentinels are asked this often.
const POLL: Duration = Duration::from_millis(100);

pub(crate) struct Sentinel {
    sentinels: Vec<Node>,
    name: String,
    /// The primary, and the epoch in which it was chosen. A lagging Sentinel names an older epoch.
    primary: RwLock<(u64, Arc<Node>)>,
    watcher: Background,
    /// Set when the watcher restarts: a failover may have happened while no runtime ran it.
    stale: Arc<AtomicBool>,
}

impl Sentinel {
    pub(crate) async fn discover(
        sentinels: Vec<ConnectionConfig>,
        name: &str,
        primary: ConnectionConfig,
        supervisor: &Supervisor,
    ) -> Result<Arc<Self>, Error> {
        let sentinel = Arc::new(Self {
            sentinels: sentinels
                .into_iter()
                .map(|sentinel| Node::new(sentinel.for_sentinel()))
                .collect(),
            name: name.into(),
            primary: RwLock::new((0, Arc::new(Node::new(primary)))),
            watcher: Background::default(),
            stale: Arc::default(),
        });
        let (weak, stale) = (Arc::downgrade(&sentinel), Arc::clone(&sentinel.stale));
        sentinel.watcher.start(supervisor, move || {
            stale.store(true, Ordering::Relaxed);
            Self::watch(weak.clone())
        });
        sentinel.refresh().await?;
        Ok(sentinel)
    }

    async fn watch(sentinel: Weak<Self>) {
        loop {
            sleep(POLL).await;
            let Some(sentinel) = sentinel.upgrade() else { return };
            let _ = sentinel.refresh().await;
        }
    }

    /// Whether the Sentinels must be asked before [`Self::primary`] is believed.
    pub(crate) fn is_stale(&self) -> bool {
        self.stale.load(Ordering::Relaxed)
    }

    pub(crate) fn primary(&self) -> Arc<Node> {
        Arc::clone(&self.primary.read().1)
    }

    pub(crate) fn close(&self) {
        self.watcher.stop();
        self.sentinels.iter().for_each(Node::disconnect);
        self.primary().disconnect();
    }

    /// If no Sentinel answers, the last known primary stays.
    pub(crate) async fn refresh(&self) -> Result<(), Error> {
        let outcome = self.ask_all().await;
        self.stale.store(false, Ordering::Relaxed);
        outcome
    }

    /// Once one Sentinel has answered, the others get only a moment.
    async fn ask_all(&self) -> Result<(), Error> {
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
        // An older epoch is believed only from all Sentinels, which have then been set up anew.
        let all_answered = heard == self.sentinels.len();
        let (epoch, host, port) = newest;
        let mut primary = self.primary.write();
        if epoch >= primary.0 || all_answered {
            let config = primary.1.config.at(&host, port);
            if config.address() != primary.1.config.address() {
                primary.1 = Arc::new(Node::new(config));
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
