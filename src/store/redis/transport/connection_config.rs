//! The address of a server, and the settings of a connection to it.

use std::time::Duration;

use redis::{ConnectionInfo, IntoConnectionInfo, ProtocolVersion};

use super::credentials::CredentialSource;
#[cfg(feature = "redis-tls")]
use super::tls::{Tls, TlsSettings};
use crate::protocol::Error;

#[derive(Clone)]
pub(crate) struct ConnectionConfig {
    pub(super) info: ConnectionInfo,
    pub(crate) timeout: Duration,
    pub(super) keepalive: Duration,
    /// Takes the place of the URL's user and password.
    pub(super) credentials: Option<CredentialSource>,
    #[cfg(feature = "redis-tls")]
    pub(super) tls: Option<Tls>,
    /// Whether the server must be asked for its role. A Cluster's nodes and Sentinels need not.
    pub(super) checks_role: bool,
}

impl ConnectionConfig {
    pub(crate) fn new(
        url: &str,
        timeout: Duration,
        keepalive: Duration,
        credentials: Option<CredentialSource>,
    ) -> Result<Self, Error> {
        // The parser's message is kept out, as it may quote the password.
        let info = url.trim().into_connection_info().map_err(|_| {
            Error::invalid_setting(
                "a Redis URL is `redis://[[user]:password@]host[:port][/database]`, with the password \
                 percent-encoded; `rediss://` needs the feature `redis-tls`",
            )
        })?;
        // Another crate's features may have let redis-rs parse the URL.
        if !cfg!(feature = "redis-tls")
            && matches!(info.addr(), redis::ConnectionAddr::TcpTls { .. })
        {
            return Err(Error::invalid_setting("`rediss://` needs the feature `redis-tls`"));
        }
        // Only RESP3 tells of a broken connection before a write is lost on it.
        let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        Ok(Self {
            info: info.set_redis_settings(settings),
            timeout,
            keepalive,
            credentials,
            #[cfg(feature = "redis-tls")]
            tls: None,
            checks_role: false,
        })
    }

    /// The same settings, for a server that must not be a replica.
    pub(crate) fn primary_only(self) -> Self {
        Self { checks_role: true, ..self }
    }

    #[cfg(feature = "redis-tls")]
    pub(crate) fn with_tls(self, settings: &TlsSettings) -> Result<Self, Error> {
        match self.info.addr() {
            redis::ConnectionAddr::TcpTls { insecure, .. } => {
                Ok(Self { tls: Some(Tls::new(settings, *insecure)?), ..self })
            }
            _ if *settings == TlsSettings::default() => Ok(self),
            _ => Err(Error::invalid_setting("certificates and a TLS name need a `rediss://` URL")),
        }
    }

    /// The same settings, for another address. An empty host stands for this one's.
    #[cfg(any(feature = "redis-cluster", feature = "redis-sentinel"))]
    pub(crate) fn at(&self, new_host: &str, new_port: u16) -> Self {
        use redis::ConnectionAddr::{Tcp, TcpTls};
        let mut address = self.info.addr().clone();
        match &mut address {
            Tcp(host, port) | TcpTls { host, port, .. } => {
                if !new_host.is_empty() {
                    new_host.clone_into(host);
                }
                *port = new_port;
            }
            other => *other = Tcp(new_host.into(), new_port),
        }
        Self { info: self.info.clone().set_addr(address), ..self.clone() }
    }

    /// A Sentinel has no databases to select, and has users of its own.
    #[cfg(feature = "redis-sentinel")]
    pub(crate) fn for_sentinel(self) -> Self {
        let settings = self.info.redis_settings().clone().set_db(0);
        Self { info: self.info.set_redis_settings(settings), credentials: None, ..self }
    }

    pub(crate) fn database(&self) -> i64 {
        self.info.redis_settings().db()
    }

    pub(crate) fn address(&self) -> String {
        self.info.addr().to_string()
    }
}
