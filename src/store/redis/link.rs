//! Sends a command to the node that should have it, and again only while that is known to be safe.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use redis::{Cmd, FromRedisValue};
use tokio::time::sleep;

use super::{failure::Failure, node::Node};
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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    /// Running it twice does no harm.
    Repeatable,
    /// It must not run twice, so a lost reply leaves its outcome unknown.
    Write,
}

pub(super) struct Link {
    topology: Topology,
    closed: AtomicBool,
}

impl Link {
    pub(super) fn new(topology: Topology) -> Self {
        Self { topology, closed: AtomicBool::new(false) }
    }

    pub(super) fn is_closed(&self) -> bool {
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
        command: &Cmd,
        effect: Effect,
    ) -> Result<T, Error> {
        parse(self.send(bucket, command, effect).await, effect)
    }

    pub(super) async fn send(
        &self,
        bucket: usize,
        command: &Cmd,
        effect: Effect,
    ) -> Result<redis::Value, Failure> {
        if self.is_closed() {
            return Err(Failure::Closed);
        }
        let node = self.node(bucket);
        match node.send(command, false).await {
            Err(failure) => Box::pin(self.recover(bucket, command, effect, node, failure)).await,
            reply => reply,
        }
    }

    #[cfg_attr(not(feature = "redis-cluster"), allow(unused_variables, unused_assignments))]
    async fn recover(
        &self,
        bucket: usize,
        command: &Cmd,
        effect: Effect,
        mut node: Arc<Node>,
        mut failure: Failure,
    ) -> Result<redis::Value, Failure> {
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(2))
            .with_max_delay(Duration::from_millis(100))
            .with_total_delay(Some(PATIENCE))
            .without_max_times()
            .with_jitter()
            .build();
        loop {
            let redirect = match &self.topology {
                #[cfg(feature = "redis-cluster")]
                Topology::Cluster(cluster) => cluster.redirect(bucket, &node, &failure),
                _ => None::<Arc<Node>>,
            };
            let repeatable = matches!(&failure, Failure::Lost(error) if effect == Effect::Repeatable && !error.is_timeout());
            let Some(pause) =
                pauses.next().filter(|_| (failure.is_passing() || repeatable) && !self.is_closed())
            else {
                return Err(failure);
            };
            if redirect.is_none() {
                sleep(pause).await;
            }
            node = redirect.unwrap_or_else(|| self.node(bucket));
            failure = match node.send(command, failure.code() == Some("ASK")).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
        }
    }
}

pub(super) fn parse<T: FromRedisValue>(
    reply: Result<redis::Value, Failure>,
    effect: Effect,
) -> Result<T, Error> {
    let reply = reply.map_err(|failure| failure.into_error(effect == Effect::Write))?;
    // The parser's message would quote the reply.
    T::from_redis_value(reply)
        .map_err(|_| Error::store("Redis gave a reply of an unexpected shape"))
}
