//! The settings of a store.

use std::{fmt, time::Duration};

use tower::BoxError;

#[cfg(feature = "redis-tls")]
use super::transport::TlsSettings;
use super::transport::{CredentialSource, RedisCredentials};

/// No timer needs more, and sums of such times cannot overflow.
const LONGEST: Duration = Duration::from_secs(365 * 86_400);

/// The settings of a [`Redis`](crate::store::Redis) store.
#[derive(Clone)]
#[must_use]
pub struct RedisBuilder {
    pub(super) prefix: String,
    pub(super) timeout: Duration,
    pub(super) keepalive: Duration,
    pub(super) poll_interval: Duration,
    pub(super) allow_eviction: bool,
    pub(super) credentials: Option<CredentialSource>,
    #[cfg(feature = "redis-tls")]
    pub(super) tls: TlsSettings,
    #[cfg(feature = "redis-sentinel")]
    pub(super) primary_url: Option<String>,
}

impl Default for RedisBuilder {
    fn default() -> Self {
        Self {
            prefix: "ttl:".into(),
            timeout: Duration::from_secs(5),
            keepalive: Duration::from_secs(30),
            poll_interval: Duration::from_millis(100),
            allow_eviction: false,
            credentials: None,
            #[cfg(feature = "redis-tls")]
            tls: TlsSettings::default(),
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

    /// How long a connection may be idle before the store pings it. The default is 30 seconds.
    ///
    /// The pings keep a NAT or a load balancer from dropping the connection. If a ping gets no answer,
    /// the next call opens a new connection.
    pub fn keepalive(self, idle: Duration) -> Self {
        Self { keepalive: idle.min(LONGEST), ..self }
    }

    /// With events on, the least time between the checks that the store makes while nothing is due.
    /// Raise it where commands cost money. The default is 100 ms.
    ///
    /// A server with `CLIENT TRACKING` wakes the store for an early deadline. The store then checks at
    /// most once a second, and events are on time whatever this is. On any other server, the store
    /// polls at this interval, and an event can be this much late.
    pub fn poll_interval(self, interval: Duration) -> Self {
        Self { poll_interval: interval.min(LONGEST), ..self }
    }

    /// Takes the user and the password from `fetch`, in place of the URL's.
    ///
    /// The store calls `fetch` for each new connection. It calls it again before a token
    /// [ends](RedisCredentials::valid_for), and logs the open connection in anew, so no call fails.
    /// If `fetch` fails for a new connection, the waiting calls get
    /// [`Error::Unavailable`](crate::Error::Unavailable). Sentinels keep the login of their URLs.
    ///
    /// ```no_run
    /// use std::time::Duration;
    /// use tower_ttl::store::{Redis, RedisCredentials};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
    /// let builder = Redis::builder().credentials(|| async {
    ///     let token = tokio::fs::read_to_string("/run/secrets/redis").await?;
    ///     let credentials = RedisCredentials::new("app", token.trim());
    ///     Ok::<_, std::io::Error>(credentials.valid_for(Duration::from_secs(900)))
    /// });
    /// let redis = builder.connect("rediss://cache.example.com").await?;
    /// # Ok(()) }
    /// ```
    pub fn credentials<F, E>(self, fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<RedisCredentials, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        Self { credentials: Some(CredentialSource::new(fetch)), ..self }
    }

    /// Accepts a server that evicts keys when it is full, as suits a cache.
    ///
    /// By default, connecting to a server with a `maxmemory` and any `maxmemory-policy` but
    /// `noeviction` gives [`Error::InvalidSetting`](crate::Error::InvalidSetting).
    /// Such a server drops live values without an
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
    pub fn root_certificate(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls.root_certificate = Some(pem.into());
        self
    }

    /// Trusts only a server that shows one of the certificates in `pem`, as suits a self-signed one.
    /// The certificate's names, issuer and dates are not checked.
    #[cfg(feature = "redis-tls")]
    pub fn pinned_certificate(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls.pinned_certificate = Some(pem.into());
        self
    }

    /// Shows this certificate chain to a server that asks for one. Both arguments are PEM.
    #[cfg(feature = "redis-tls")]
    pub fn client_certificate(
        mut self,
        chain: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        self.tls.client_certificate = Some((chain.into(), key.into()));
        self
    }

    /// The name that each server's certificate must have, in place of the host that is connected to.
    /// A Cluster needs it if its nodes announce IP addresses, and their certificate has a name.
    #[cfg(feature = "redis-tls")]
    pub fn tls_server_name(mut self, name: impl Into<String>) -> Self {
        self.tls.server_name = Some(name.into().trim().into());
        self
    }

    /// With Sentinel: takes the primary's scheme, user, password and database from `url`, whose host
    /// is ignored. By default they are those of the first Sentinel's URL.
    #[cfg(feature = "redis-sentinel")]
    pub fn primary_url(self, url: impl Into<String>) -> Self {
        Self { primary_url: Some(url.into()), ..self }
    }
}

impl fmt::Debug for RedisBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisBuilder")
            .field("prefix", &self.prefix)
            .field("timeout", &self.timeout)
            .field("keepalive", &self.keepalive)
            .field("poll_interval", &self.poll_interval)
            .field("allow_eviction", &self.allow_eviction)
            .finish_non_exhaustive()
    }
}
