//! Sends a command to the node that should have it, and again only while that is known to be safe.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use redis::{FromRedisValue, ToRedisArgs};

use super::{
    failure::{CommandResult, Effect, Failure, parse},
    node::Node,
};
use crate::{
    protocol::Error,
    sync::{Supervisor, portable_sleep},
};

/// How long the pauses between the tries of one command may add up to.
const RETRY_BUDGET: Duration = Duration::from_secs(1);

pub(crate) enum Topology {
    Single(Arc<Node>),
    #[cfg(feature = "redis-cluster")]
    Cluster(Arc<super::cluster::Cluster>),
    #[cfg(feature = "redis-sentinel")]
    Sentinel(Arc<super::sentinel::Sentinel>),
}

pub(crate) struct Router {
    topology: Topology,
    closed: AtomicBool,
    /// Has all background tasks of the store. Each command resumes those that were interrupted.
    pub(crate) supervisor: Supervisor,
}

impl Router {
    pub(crate) fn new(topology: Topology, supervisor: Supervisor) -> Self {
        Self { topology, closed: AtomicBool::new(false), supervisor }
    }

    /// Whether the user named the one server, so that no failover can make another the primary.
    pub(crate) fn is_single(&self) -> bool {
        matches!(self.topology, Topology::Single(_))
    }

    fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
        match &self.topology {
            Topology::Single(node) => node.disconnect(),
            #[cfg(feature = "redis-cluster")]
            Topology::Cluster(cluster) => cluster.close(),
            #[cfg(feature = "redis-sentinel")]
            Topology::Sentinel(sentinel) => sentinel.close(),
        }
    }

    #[cfg_attr(not(feature = "redis-cluster"), expect(unused_variables))]
    pub(crate) fn node(&self, bucket: usize) -> Arc<Node> {
        match &self.topology {
            Topology::Single(node) => Arc::clone(node),
            #[cfg(feature = "redis-cluster")]
            Topology::Cluster(cluster) => cluster.owner(bucket),
            #[cfg(feature = "redis-sentinel")]
            Topology::Sentinel(sentinel) => sentinel.primary(),
        }
    }

    /// Every node that may hold keys.
    pub(crate) async fn primaries(&self) -> Result<Vec<Arc<Node>>, Error> {
        match &self.topology {
            _ if self.is_closed() => Err(Error::Closed),
            #[cfg(feature = "redis-cluster")]
            Topology::Cluster(cluster) => cluster.refresh().await,
            _ => Ok(vec![self.node(0)]),
        }
    }

    /// How often a command was sent on to a node that is not among the [primaries](Self::primaries).
    pub(crate) fn stray_redirects(&self) -> u64 {
        match &self.topology {
            #[cfg(feature = "redis-cluster")]
            Topology::Cluster(cluster) => cluster.stray_redirects.load(Ordering::SeqCst),
            _ => 0,
        }
    }

    pub(crate) async fn query<T: FromRedisValue>(
        &self,
        bucket: usize,
        args: impl ToRedisArgs,
        effect: Effect,
    ) -> Result<T, Error> {
        parse(self.send(bucket, &args, effect).await, effect)
    }

    /// Reads one key. `None` if it is of a type that the command is not for.
    pub(crate) async fn read<T: FromRedisValue>(
        &self,
        bucket: usize,
        args: impl ToRedisArgs,
    ) -> Result<Option<T>, Error> {
        match self.send(bucket, &args, Effect::Repeatable).await {
            Err(failure) if failure.code() == Some("WRONGTYPE") => Ok(None),
            answer => parse(answer, Effect::Repeatable).map(Some),
        }
    }

    /// Reads from `node`, whichever buckets it has.
    pub(crate) async fn read_from<T: FromRedisValue>(
        &self,
        node: Arc<Node>,
        args: impl ToRedisArgs,
    ) -> Result<T, Error> {
        parse(self.send_to(node, None, &args, Effect::Repeatable).await, Effect::Repeatable)
    }

    pub(crate) fn send(
        &self,
        bucket: usize,
        args: &impl ToRedisArgs,
        effect: Effect,
    ) -> impl Future<Output = CommandResult> {
        self.send_to(self.node(bucket), Some(bucket), args, effect)
    }

    /// Sends to `node`. With a `bucket`, retries go to whichever node then has that bucket.
    async fn send_to(
        &self,
        node: Arc<Node>,
        bucket: Option<usize>,
        args: &impl ToRedisArgs,
        effect: Effect,
    ) -> CommandResult {
        if self.is_closed() {
            return Err(Failure::Closed);
        }
        self.supervisor.resume();
        #[cfg(feature = "redis-sentinel")]
        let node = match (&self.topology, bucket) {
            (Topology::Sentinel(sentinel), Some(_)) if sentinel.is_stale() => {
                let _ = Box::pin(sentinel.refresh()).await;
                sentinel.primary()
            }
            _ => node,
        };
        node.room().await?;
        let answer = node.send(args, false).await;
        match answer {
            Err(failure) => Box::pin(self.recover(node, bucket, args, effect, failure)).await,
            reply => reply,
        }
    }

    async fn recover(
        &self,
        mut node: Arc<Node>,
        bucket: Option<usize>,
        args: &impl ToRedisArgs,
        effect: Effect,
        mut failure: Failure,
    ) -> CommandResult {
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(2))
            .with_max_delay(Duration::from_millis(100))
            .with_total_delay(Some(RETRY_BUDGET))
            .without_max_times()
            .with_jitter()
            .build();
        loop {
            let redirect = match (&self.topology, bucket) {
                #[cfg(feature = "redis-cluster")]
                (Topology::Cluster(cluster), Some(bucket)) => {
                    cluster.redirect(bucket, &node, &failure)
                }
                _ => None::<Arc<Node>>,
            };
            let Some(pause) =
                pauses.next().filter(|_| failure.allows_retry(effect) && !self.is_closed())
            else {
                return Err(failure);
            };
            if redirect.is_none() {
                if bucket.map_or(Arc::clone(&node), |bucket| self.node(bucket)).outage.is_known() {
                    return Err(failure);
                }
                portable_sleep(pause).await;
            }
            self.supervisor.resume();
            node = redirect.or_else(|| bucket.map(|bucket| self.node(bucket))).unwrap_or(node);
            node.room().await?;
            failure = match node.send(args, failure.code() == Some("ASK")).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
        }
    }
}
