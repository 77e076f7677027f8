//! Which node of a Cluster has which bucket.
//!
//! redis-rs's Cluster client sends a write again after a lost reply, and with its retries off it no
//! longer follows redirects. With only a few fixed slots to follow, this does the routing instead.

use std::{
    iter,
    ops::RangeInclusive,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use ahash::HashMap;
use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::{Mutex, RwLock};
use redis::Value;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{connection_config::ConnectionConfig, failure::Failure, node::Node};
use crate::{
    protocol::Error,
    store::redis::buckets::{BUCKETS, slot_of},
    sync::{Background, Supervisor},
};

/// How often the map is read even when nothing fails, as when a primary hangs and is replaced.
const REFRESH: Duration = Duration::from_secs(1);
const MIN_PAUSE: Duration = Duration::from_millis(100);
/// How long one node has to give the map before all others are asked.
const HEAD_START: Duration = Duration::from_millis(100);

/// A run of slots, and the nodes that have them.
struct Range {
    slots: RangeInclusive<usize>,
    primary: Arc<Node>,
    replicas: Vec<Arc<Node>>,
}

pub(crate) struct Cluster {
    seeds: Vec<Arc<Node>>,
    /// The nodes in the map and those that redirects have named since, by address. Replicas count,
    /// as only they may be left to tell of a failover.
    known: Mutex<HashMap<String, Arc<Node>>>,
    owners: RwLock<Vec<Arc<Node>>>,
    stale: Arc<Notify>,
    watcher: Background,
    /// Counts the `ASK`s that named a node which is importing its first slot.
    pub(super) stray_redirects: AtomicU64,
}

impl Cluster {
    pub(crate) async fn discover(
        seeds: Vec<ConnectionConfig>,
        supervisor: &Supervisor,
    ) -> Result<Arc<Self>, Error> {
        let seeds: Vec<_> = seeds.into_iter().map(|seed| Arc::new(Node::new(seed))).collect();
        let cluster = Arc::new(Self {
            owners: RwLock::new(seeds.iter().cycle().take(BUCKETS).cloned().collect()),
            seeds,
            known: Mutex::default(),
            stale: Arc::default(),
            watcher: Background::default(),
            stray_redirects: AtomicU64::new(0),
        });
        cluster.refresh().await?;
        let (weak, stale) = (Arc::downgrade(&cluster), Arc::clone(&cluster.stale));
        cluster.watcher.start(supervisor, move || Self::watch(weak.clone(), Arc::clone(&stale)));
        Ok(cluster)
    }

    async fn watch(cluster: Weak<Self>, stale: Arc<Notify>) {
        loop {
            sleep(MIN_PAUSE).await;
            let _ = timeout(REFRESH, stale.notified()).await;
            let Some(cluster) = cluster.upgrade() else { return };
            let _ = cluster.refresh().await;
        }
    }

    pub(crate) fn owner(&self, bucket: usize) -> Arc<Node> {
        Arc::clone(&self.owners.read()[bucket])
    }

    /// The node that `failure` says to try. Any failure but a refusal is a reason to read the map again.
    pub(crate) fn redirect(
        &self,
        bucket: usize,
        from: &Node,
        failure: &Failure,
    ) -> Option<Arc<Node>> {
        if failure.code().is_none() || failure.is_transient() {
            self.stale.notify_one();
        }
        let Failure::Refused(error) = failure else { return None };
        let (host, port) = error.redirect_node()?.0.rsplit_once(':')?;
        let node = self.node_at(from, host, port.parse().ok()?);
        if error.code() == Some("MOVED") {
            self.owners.write()[bucket] = Arc::clone(&node);
        } else if !self.owners.read().iter().any(|owner| Arc::ptr_eq(owner, &node)) {
            self.stray_redirects.fetch_add(1, Ordering::SeqCst);
        }
        Some(node)
    }

    /// Reads the map from the first node that answers, and gives the primaries.
    pub(crate) async fn refresh(&self) -> Result<Vec<Arc<Node>>, Error> {
        let mut known: Vec<_> = self.known.lock().values().cloned().collect();
        fastrand::shuffle(&mut known);
        let mut failed = Error::store("no node of the Cluster is known");
        for nodes in [&known, &self.seeds] {
            let reads = nodes.iter().enumerate().map(|(turn, node)| async move {
                if turn > 0 {
                    sleep(HEAD_START).await;
                }
                self.read_map(node).await
            });
            let mut maps: FuturesUnordered<_> = reads.collect();
            while let Some(map) = maps.next().await {
                match map {
                    Ok(ranges) => return Ok(self.adopt(&ranges)),
                    Err(error) => failed = error,
                }
            }
        }
        Err(failed)
    }

    pub(crate) fn close(&self) {
        self.watcher.stop();
        self.known.lock().values().chain(&self.seeds).for_each(|node| node.disconnect());
    }

    async fn read_map(&self, node: &Node) -> Result<Vec<Range>, Error> {
        let reply: Vec<_> = node.query(("CLUSTER", "SLOTS")).await?;
        let member = |member: &Value| {
            let [host, port, ..] = member.as_sequence()? else { return None };
            let host: Option<String> = redis::from_redis_value_ref(host).ok()?;
            let port = redis::from_redis_value_ref(port).ok()?;
            Some(self.node_at(node, &host.unwrap_or_default(), port))
        };
        let range = |range: Vec<Value>| match range.as_slice() {
            [Value::Int(first), Value::Int(last), primary, replicas @ ..] => Some(Range {
                slots: *first as usize..=*last as usize,
                primary: member(primary)?,
                replicas: replicas.iter().filter_map(member).collect(),
            }),
            _ => None,
        };
        let ranges: Vec<_> = reply.into_iter().filter_map(range).collect();
        if ranges.is_empty() {
            return Err(Error::store("the Cluster has no slots assigned"));
        }
        Ok(ranges)
    }

    fn adopt(&self, ranges: &[Range]) -> Vec<Arc<Node>> {
        for (bucket, owner) in self.owners.write().iter_mut().enumerate() {
            if let Some(range) = ranges.iter().find(|range| range.slots.contains(&slot_of(bucket)))
            {
                *owner = Arc::clone(&range.primary);
            }
        }
        let members =
            ranges.iter().flat_map(|range| iter::once(&range.primary).chain(&range.replicas));
        *self.known.lock() = by_address(members);
        by_address(ranges.iter().map(|range| &range.primary)).into_values().collect()
    }

    fn node_at(&self, named_by: &Node, host: &str, port: u16) -> Arc<Node> {
        let config = named_by.config.at(host, port);
        Arc::clone(
            self.known
                .lock()
                .entry(config.address())
                .or_insert_with(|| Arc::new(Node::new(config))),
        )
    }
}

fn by_address<'a>(nodes: impl Iterator<Item = &'a Arc<Node>>) -> HashMap<String, Arc<Node>> {
    nodes.map(|node| (node.config.address(), Arc::clone(node))).collect()
}
