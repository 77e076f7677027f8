//! Settings, and connecting.

use std::{fmt, sync::Arc, time::Duration};

use super::{
    checks,
    commands::Commands,
    layout::Layout,
    service::Redis,
    transport::{ConnectionConfig, Node, Router, Topology},
};
use crate::{protocol::Error, sync::Supervisor};

impl Redis {
    /// Connects to one server, with the default settings.
    ///
    /// `url` is `redis://[[user]:password@]host[:port][/database]`, or `rediss://…` with the
    /// feature `redis-tls`.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidSetting`] for a bad URL or password, and for a server that is too old, is a
    /// replica, or [evicts keys](RedisBuilder::allow_eviction). [`Error::Unavailable`] if the server
    /// cannot be reached.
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

/// The settings of a [`Redis`] store.
#[derive(Clone)]
#[must_use]
pub struct RedisBuilder {
    prefix: String,
    timeout: Duration,
    allow_eviction: bool,
    #[cfg(feature = "redis-tls")]
    root_certificate: Option<Vec<u8>>,
    #[cfg(feature = "redis-sentinel")]
    primary_url: Option<String>,
}

impl Default for RedisBuilder {
    fn default() -> Self {
        Self {
            prefix: "ttl:".into(),
            timeout: Duration::from_secs(5),
            allow_eviction: false,
            #[cfg(feature = "redis-tls")]
            root_certificate: None,
            #[cfg(feature = "redis-sentinel")]
            primary_url: None,
        }
    }
}

impl RedisBuilder {
    /// What precedes each key on the server. The default is `ttl:`. It must not be empty, and no
    /// other store's prefix should start with it.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// How long to wait for a connection, and for each reply. The default is 5 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Accepts a server that evicts keys when it is full, as suits a cache.
    ///
    /// By default, connecting to a server with a `maxmemory` and any `maxmemory-policy` but
    /// `noeviction` gives [`Error::InvalidSetting`]. Such a server drops live values without an
    /// error, so a session ends early and a claim can be won twice.
    ///
    /// ```no_run
    /// use tower_ttl::store::Redis;
    ///
    /// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
    /// let cache = Redis::builder().allow_eviction().connect("redis://127.0.0.1").await?;
    /// # Ok(()) }
    /// ```
    pub fn allow_eviction(self) -> Self {
        Self { allow_eviction: true, ..self }
    }

    /// Trusts the certificates in `pem`, in place of the system's.
    #[cfg(feature = "redis-tls")]
    pub fn root_certificate(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { root_certificate: Some(pem.into()), ..self }
    }

    /// With Sentinel: takes the primary's scheme, user, password and database from `url`, whose host
    /// is ignored. By default they are those of the first Sentinel's URL.
    #[cfg(feature = "redis-sentinel")]
    pub fn primary_url(self, url: impl Into<String>) -> Self {
        Self { primary_url: Some(url.into()), ..self }
    }

    /// As [`Redis::connect`].
    pub async fn connect(self, url: &str) -> Result<Redis, Error> {
        let layout = Layout::single(&self.prefix)?;
        let node = Arc::new(Node::new(self.config(url)?.primary_only()));
        self.finish(Router::new(Topology::Single(node), Supervisor::default()), layout).await
    }

    /// As [`Redis::cluster`].
    #[cfg(feature = "redis-cluster")]
    pub async fn cluster(self, urls: &[String]) -> Result<Redis, Error> {
        let layout = Layout::cluster(&self.prefix)?;
        let supervisor = Supervisor::default();
        let cluster = super::transport::Cluster::discover(self.configs(urls)?, &supervisor).await?;
        self.finish(Router::new(Topology::Cluster(cluster), supervisor), layout).await
    }

    /// As [`Redis::sentinel`].
    #[cfg(feature = "redis-sentinel")]
    pub async fn sentinel(self, urls: &[String], name: &str) -> Result<Redis, Error> {
        let layout = Layout::single(&self.prefix)?;
        let sentinels = self.configs(urls)?;
        let primary = self.config(self.primary_url.as_ref().unwrap_or(&urls[0]))?.primary_only();
        let supervisor = Supervisor::default();
        let sentinel =
            super::transport::Sentinel::discover(sentinels, name, primary, &supervisor).await?;
        self.finish(Router::new(Topology::Sentinel(sentinel), supervisor), layout).await
    }

    async fn finish(&self, router: Router, mut layout: Layout) -> Result<Redis, Error> {
        if layout.buckets() == 1 {
            checks::standalone_primary(&router).await?;
        }
        checks::version(&router, &layout).await?;
        if !self.allow_eviction {
            checks::no_eviction(&router).await?;
        }
        checks::adopt_layout(&router, &mut layout).await?;
        Ok(Redis::new(Commands::new(router, layout)))
    }

    fn config(&self, url: &str) -> Result<ConnectionConfig, Error> {
        #[cfg(feature = "redis-tls")]
        return ConnectionConfig::new(url, self.timeout)?.trusting(self.root_certificate.clone());
        #[cfg(not(feature = "redis-tls"))]
        ConnectionConfig::new(url, self.timeout)
    }

    #[cfg(any(feature = "redis-cluster", feature = "redis-sentinel"))]
    fn configs(&self, urls: &[String]) -> Result<Vec<ConnectionConfig>, Error> {
        if urls.is_empty() {
            return Err(Error::invalid_setting("the list of Redis URLs is empty"));
        }
        urls.iter().map(|url| self.config(url)).collect()
    }
}

impl fmt::Debug for RedisBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisBuilder")
            .field("prefix", &self.prefix)
            .field("timeout", &self.timeout)
            .field("allow_eviction", &self.allow_eviction)
            .finish_non_exhaustive()
    }
}
