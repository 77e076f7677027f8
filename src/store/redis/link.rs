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
use tokio::time::sleep;

use super::{
    failure::{Answer, Effect, Failure, parse},
    node::Node,
};
use crate::protocol::Error;

/// How long the pauses between the tries of one command may add up to.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) enum Topology {
    Single(Arc<Node>),
    #[cfg(feature = "redis-cluster")]
    Cluster(Arc<super::cluster::Cluster>),
    #[cfg(feature = "redis-sentinel")]
    Sentinel(Arc<super::sentinel::Sentinel>),
}

pub(super) struct Link {
    topology: Topology,
    closed: AtomicBool,
}

impl Link {
    pub(super) fn new(topology: Topology) -> Self {
        Self { topology, closed: AtomicBool::new(false) }
    }

    fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    pub(super) fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
        match &self.topology {
            Topology::Single(node) => node.hang_up(),
            #[cfg(feature = "redis-cluster")]
            Topology::Cluster(cluster) => cluster.close(),
            #[cfg(feature = "redis-sentinel")]
            Topology::Sentinel(sentinel) => sentinel.close(),
        }
    }

    #[cfg_attr(not(feature = "redis-cluster"), expect(unused_variables))]
    pub(super) fn node(&self, bucket: usize) -> Arc<Node> {
        match &self.topology {
            Topology::Single(node) => Arc::clone(node),
            #[cfg(feature = "redis-cluster")]
            Topology::Cluster(cluster) => cluster.owner(bucket),
            #[cfg(feature = "redis-sentinel")]
            Topology::Sentinel(sentinel) => sentinel.primary(),
        }
    }

    /// Every node that may hold keys.
    pub(super) async fn primaries(&self) -> Result<Vec<Arc<Node>>, Error> {
        match &self.topology {
            _ if self.is_closed() => Err(Error::Closed),
            #[cfg(feature = "redis-cluster")]
            Topology::Cluster(cluster) => cluster.refresh().await,
            _ => Ok(vec![self.node(0)]),
        }
    }

    pub(super) async fn query<T: FromRedisValue>(
        &self,
        bucket: usize,
        words: impl ToRedisArgs,
        effect: Effect,
    ) -> Result<T, Error> {
        parse(self.send(bucket, &words, effect).await, effect)
    }

    /// Reads one key. `None` if it is of a type that the command is not for.
    pub(super) async fn read<T: FromRedisValue>(
        &self,
        bucket: usize,
        words: impl ToRedisArgs,
    ) -> Result<Option<T>, Error> {
        match self.send(bucket, &words, Effect::Repeatable).await {
            Err(failure) if failure.code() == Some("WRONGTYPE") => Ok(None),
            answer => parse(answer, Effect::Repeatable).map(Some),
        }
    }

    /// Reads from `node`, whichever buckets it has.
    pub(super) async fn read_from<T: FromRedisValue>(
        &self,
        node: Arc<Node>,
        words: impl ToRedisArgs,
    ) -> Result<T, Error> {
        parse(self.send_to(node, None, &words, Effect::Repeatable).await, Effect::Repeatable)
    }

    pub(super) fn send(
        &self,
        bucket: usize,
        words: &impl ToRedisArgs,
        effect: Effect,
    ) -> impl Future<Output = Answer> {
        self.send_to(self.node(bucket), Some(bucket), words, effect)
    }

    /// With a `bucket`, later tries follow that to other nodes.
    async fn send_to(
        &self,
        node: Arc<Node>,
        bucket: Option<usize>,
        words: &impl ToRedisArgs,
        effect: Effect,
    ) -> Answer {
        if self.is_closed() {
            return Err(Failure::Closed);
        }
        let answer = node.send(words, false).await;
        match answer {
            Err(failure) => Box::pin(self.recover(node, bucket, words, effect, failure)).await,
            reply => reply,
        }
    }

    async fn recover(
        &self,
        mut node: Arc<Node>,
        bucket: Option<usize>,
        words: &impl ToRedisArgs,
        effect: Effect,
        mut failure: Failure,
    ) -> Answer {
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(2))
            .with_max_delay(Duration::from_millis(100))
            .with_total_delay(Some(PATIENCE))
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
                sleep(pause).await;
            }
            node = redirect.or_else(|| bucket.map(|bucket| self.node(bucket))).unwrap_or(node);
            failure = match node.send(words, failure.code() == Some("ASK")).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
        }
    }
}
