//! Connecting to one server, to a Cluster, or through Sentinel.

use std::{sync::Arc, time::Duration};

use futures_util::future::try_join;
use tokio::time::timeout;

use super::{
    builder::RedisBuilder,
    checks,
    commands::Commands,
    layout::Layout,
    service::Redis,
    transport::{ConnectionConfig, Node, Router, Topology},
};
use crate::{protocol::Error, sync::Supervisor};

/// How long a server that seems to be down gets to show that the URL has the wrong scheme.
const SCHEME_PROBE: Duration = Duration::from_secs(1);
/// A shorter keepalive or poll interval would keep the server busy.
const SHORTEST_PERIOD: Duration = Duration::from_millis(10);

impl Redis {
    /// Connects to one server, with the default settings.
    ///
    /// `url` is `redis://[[user]:password@]host[:port][/database]`, or `rediss://…` with the
    /// feature `redis-tls`.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidSetting`] for a bad URL, password or TLS set-up, and for a server that the
    /// store cannot use: one that is too old, is a replica, runs no scripts for this user, is sharded
    /// behind one address, or [evicts keys](RedisBuilder::allow_eviction). The message says what to
    /// do. [`Error::Unavailable`] if the server cannot be reached.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        Self::builder().connect(url).await
    }

    /// Connects to a Redis Cluster through any of its nodes, with the default settings.
    #[cfg(feature = "redis-cluster")]
    pub async fn cluster(urls: &[String]) -> Result<Self, Error> {
        Self::builder().cluster(urls).await
    }

    /// Connects to the primary that the Sentinels at `urls` know as `name`, with the default
    /// settings, and follows it through failovers.
    #[cfg(feature = "redis-sentinel")]
    pub async fn sentinel(urls: &[String], name: &str) -> Result<Self, Error> {
        Self::builder().sentinel(urls, name).await
    }

    /// Starts with settings other than the defaults.
    pub fn builder() -> RedisBuilder {
        RedisBuilder::default()
    }
}

impl RedisBuilder {
    /// As [`Redis::connect`].
    pub async fn connect(self, url: &str) -> Result<Redis, Error> {
        let layout = Layout::single(&self.prefix)?;
        let config = self.config(url)?.primary_only();
        let topology = Topology::Single(Arc::new(Node::new(config.clone())));
        let router = Router::new(topology, Supervisor::default());
        explain(&config, self.finish(router, layout).await).await
    }

    /// As [`Redis::cluster`].
    #[cfg(feature = "redis-cluster")]
    pub async fn cluster(self, urls: &[String]) -> Result<Redis, Error> {
        let layout = Layout::cluster(&self.prefix)?;
        let (seeds, supervisor) = (self.configs(urls)?, Supervisor::default());
        let found = super::transport::Cluster::discover(seeds.clone(), &supervisor).await;
        let cluster = explain(&seeds[0], found).await?;
        self.finish(Router::new(Topology::Cluster(cluster), supervisor), layout).await
    }

    /// As [`Redis::sentinel`].
    #[cfg(feature = "redis-sentinel")]
    pub async fn sentinel(self, urls: &[String], name: &str) -> Result<Redis, Error> {
        let layout = Layout::single(&self.prefix)?;
        let sentinels = self.configs(urls)?;
        let primary = self.config(self.primary_url.as_ref().unwrap_or(&urls[0]))?.primary_only();
        let supervisor = Supervisor::default();
        let found =
            super::transport::Sentinel::discover(sentinels.clone(), name, primary, &supervisor);
        let sentinel = explain(&sentinels[0], found.await).await?;
        self.finish(Router::new(Topology::Sentinel(sentinel), supervisor), layout).await
    }

    async fn finish(&self, router: Router, layout: Layout) -> Result<Redis, Error> {
        if layout.buckets() == 1 {
            checks::standalone_primary(&router).await?;
        }
        checks::version(&router, &layout).await?;
        let mut commands = Commands::new(router, layout);
        let eviction = async {
            if self.allow_eviction { Ok(()) } else { checks::no_eviction(&commands.router).await }
        };
        try_join(eviction, checks::scripts(&commands)).await?;
        // This may write, so it comes last: a server that is refused is left as it was.
        checks::adopt_layout(&commands.router, &mut commands.layout).await?;
        Ok(Redis::new(commands, self.poll_interval))
    }

    fn config(&self, url: &str) -> Result<ConnectionConfig, Error> {
        if self.keepalive.min(self.poll_interval) < SHORTEST_PERIOD {
            return Err(Error::invalid_setting(
                "`keepalive` and `poll_interval` must be 10 ms or more",
            ));
        }
        let config =
            ConnectionConfig::new(url, self.timeout, self.keepalive, self.credentials.clone())?;
        #[cfg(feature = "redis-tls")]
        let config = config.with_tls(&self.tls)?;
        Ok(config)
    }

    #[cfg(any(feature = "redis-cluster", feature = "redis-sentinel"))]
    fn configs(&self, urls: &[String]) -> Result<Vec<ConnectionConfig>, Error> {
        if urls.is_empty() {
            return Err(Error::invalid_setting("the list of Redis URLs is empty"));
        }
        urls.iter().map(|url| self.config(url)).collect()
    }
}

/// Replaces an outage with its real cause, if that is the scheme of the URL.
async fn explain<T>(config: &ConnectionConfig, result: Result<T, Error>) -> Result<T, Error> {
    if let Err(Error::Unavailable(_)) = result
        && let Ok(Some(what)) =
            timeout(SCHEME_PROBE.min(config.timeout), config.wrong_scheme()).await
    {
        return Err(Error::invalid_setting(what));
    }
    result
}
