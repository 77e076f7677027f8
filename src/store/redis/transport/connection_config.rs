//! The address of a server, and the settings of a connection to it.

use std::time::Duration;

use redis::{
    AsyncConnectionConfig, Client, ConnectionInfo, IntoConnectionInfo, ProtocolVersion, PushInfo,
    aio::MultiplexedConnection, io::tcp::TcpSettings,
};
use tokio::sync::Semaphore;

use super::{
    failure::Failure,
    role::{is_replica, role_query},
};
use crate::protocol::Error;

#[derive(Clone)]
pub(crate) struct ConnectionConfig {
    info: ConnectionInfo,
    timeout: Duration,
    /// Whether the server must be asked for its role. A Cluster's nodes and Sentinels need not.
    pub(super) checks_role: bool,
}

impl ConnectionConfig {
    pub(crate) fn new(url: &str, timeout: Duration) -> Result<Self, Error> {
        // The parser's message is kept out, as it may quote the password.
        let info = url.trim().into_connection_info().map_err(|_| {
            Error::invalid_setting(
                "a Redis URL is `redis://[[user]:password@]host[:port][/database]`, with the password \
                 percent-encoded; `rediss://` needs the feature `redis-tls`",
            )
        })?;
        // Only RESP3 tells of a broken connection before a write is lost on it.
        let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let info = info
            .set_redis_settings(settings)
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Self { info, timeout, checks_role: false })
    }

    /// The same settings, for a server that must not be a replica.
    pub(crate) fn primary_only(self) -> Self {
        Self { checks_role: true, ..self }
    }

    #[cfg(feature = "redis-tls")]
    pub(crate) fn trusting(mut self, root_cert: Option<Vec<u8>>) -> Result<Self, Error> {
        if !matches!(self.info.addr(), redis::ConnectionAddr::TcpTls { .. }) {
            return match root_cert {
                None => Ok(self),
                Some(_) => {
                    Err(Error::invalid_setting("a root certificate needs a `rediss://` URL"))
                }
            };
        }
        // rustls panics if it has to choose a provider and more than one is built in.
        #[allow(deprecated, reason = "the other provider needs a far heavier C build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        if root_cert.is_some() {
            let client = Client::build_with_tls(
                self.info,
                redis::TlsCertificates { client_tls: None, root_cert },
            );
            let client = client.map_err(|error| Error::invalid_setting(error.to_string()))?;
            self.info = client.get_connection_info().clone();
        }
        Ok(self)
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
        Self { info: self.info.clone().set_addr(address), ..*self }
    }

    /// A Sentinel has no databases to select.
    #[cfg(feature = "redis-sentinel")]
    pub(crate) fn without_database(self) -> Self {
        let settings = self.info.redis_settings().clone().set_db(0);
        Self { info: self.info.set_redis_settings(settings), ..self }
    }

    pub(crate) fn database(&self) -> i64 {
        self.info.redis_settings().db()
    }

    pub(crate) fn address(&self) -> String {
        self.info.addr().to_string()
    }

    pub(crate) async fn connect(
        &self,
        on_push: impl Fn(PushInfo) + Send + Sync + 'static,
    ) -> Result<MultiplexedConnection, Failure> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(self.timeout))
            .set_response_timeout(Some(self.timeout))
            // A command that had to wait for room could be overtaken by a later one.
            .set_pipeline_buffer_size(Semaphore::MAX_PERMITS)
            .set_push_sender(move |push| {
                on_push(push);
                Ok::<_, ()>(())
            });
        let client = Client::open(self.info.clone()).map_err(Failure::NotSent)?;
        let connecting = client.get_multiplexed_async_connection_with_config(&config);
        let mut connection = connecting.await.map_err(Failure::NotSent)?;
        if self.checks_role {
            let hello = connection.send_packed_command(&role_query()).await;
            if is_replica(&hello.map_err(Failure::NotSent)?) {
                return Err(Failure::Replica);
            }
        }
        Ok(connection)
    }
}
