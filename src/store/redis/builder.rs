use std::{fmt, sync::Arc, time::Duration};

use super::{
    Redis, Server,
    dialer::Dialer,
    hints::Hints,
    layout::Layout,
    link::{Link, Topology},
    node::Node,
};
use crate::protocol::Error;

/// The settings of a [`Redis`] store.
#[derive(Clone)]
#[must_use]
pub struct RedisBuilder {
    prefix: String,
    timeout: Duration,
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
        finish(Topology::Single(Arc::new(Node::new(self.dialer(url)?))), layout).await
    }

    /// As [`Redis::cluster`].
    #[cfg(feature = "redis-cluster")]
    pub async fn cluster(self, urls: &[String]) -> Result<Redis, Error> {
        let layout = Layout::cluster(&self.prefix)?;
        let cluster = super::cluster::Cluster::discover(self.dialers(urls)?).await?;
        finish(Topology::Cluster(cluster), layout).await
    }

    /// As [`Redis::sentinel`].
    #[cfg(feature = "redis-sentinel")]
    pub async fn sentinel(self, urls: &[String], name: &str) -> Result<Redis, Error> {
        let layout = Layout::single(&self.prefix)?;
        let sentinels = self.dialers(urls)?;
        let primary = self.dialer(self.primary_url.as_ref().unwrap_or(&urls[0]))?;
        let sentinel = super::sentinel::Sentinel::discover(sentinels, name, primary).await?;
        finish(Topology::Sentinel(sentinel), layout).await
    }

    fn dialer(&self, url: &str) -> Result<Dialer, Error> {
        #[cfg(feature = "redis-tls")]
        return Dialer::new(url, self.timeout)?.trusting(self.root_certificate.clone());
        #[cfg(not(feature = "redis-tls"))]
        Dialer::new(url, self.timeout)
    }

    #[cfg(any(feature = "redis-cluster", feature = "redis-sentinel"))]
    fn dialers(&self, urls: &[String]) -> Result<Vec<Dialer>, Error> {
        if urls.is_empty() {
            return Err(Error::invalid_setting("the list of Redis URLs is empty"));
        }
        urls.iter().map(|url| self.dialer(url)).collect()
    }
}

async fn finish(topology: Topology, layout: Layout) -> Result<Redis, Error> {
    let server = Server {
        link: Link::new(topology),
        layout,
        hints: Hints::new(),
        claims: Default::default(),
    };
    server.check().await?;
    Ok(Redis(Arc::new(server)))
}

impl fmt::Debug for RedisBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisBuilder")
            .field("prefix", &self.prefix)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
