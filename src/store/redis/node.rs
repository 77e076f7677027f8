//! One server, and a connection to it that is made again when it breaks.
//!
//! redis-rs's own connection manager cannot tell a command that was never sent from one whose reply
//! was lost, and keeps a connection that has stopped answering.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, IntoConnectionInfo, ProtocolVersion,
    PushInfo, PushKind, RedisResult, aio::MultiplexedConnection, io::tcp::TcpSettings,
};

use super::failure::Failure;
use crate::protocol::Error;

/// How to reach a server.
#[derive(Clone)]
pub(super) struct Dialer {
    info: ConnectionInfo,
    pub(super) timeout: Duration,
}

impl Dialer {
    pub(super) fn new(url: &str, timeout: Duration) -> Result<Self, Error> {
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
        Ok(Self { info, timeout })
    }

    #[cfg(feature = "redis-tls")]
    pub(super) fn trusting(mut self, root_cert: Option<Vec<u8>>) -> Result<Self, Error> {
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
    pub(super) fn at(&self, new_host: &str, new_port: u16) -> Self {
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
    pub(super) fn without_database(self) -> Self {
        let settings = self.info.redis_settings().clone().set_db(0);
        Self { info: self.info.set_redis_settings(settings), ..self }
    }

    pub(super) fn database(&self) -> i64 {
        self.info.redis_settings().db()
    }

    pub(super) fn address(&self) -> String {
        self.info.addr().to_string()
    }

    pub(super) fn node(self) -> Node {
        Node { dialer: self, line: Mutex::new(None), last_failure: tokio::sync::Mutex::new(None) }
    }

    pub(super) async fn dial(
        &self,
        on_push: impl Fn(PushInfo) + Send + Sync + 'static,
    ) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(self.timeout))
            .set_response_timeout(Some(self.timeout))
            // Small batches let the server work on one while the next is being put together.
            .set_pipeline_buffer_size(16)
            .set_push_sender(move |push| {
                on_push(push);
                Ok::<_, ()>(())
            });
        Client::open(self.info.clone())?.get_multiplexed_async_connection_with_config(&config).await
    }
}

pub(super) struct Node {
    pub(super) dialer: Dialer,
    line: Mutex<Option<Line>>,
    /// Held while connecting.
    last_failure: tokio::sync::Mutex<Option<(Instant, Failure)>>,
}

#[derive(Clone)]
struct Line {
    connection: MultiplexedConnection,
    health: Arc<Health>,
}

#[derive(Default)]
struct Health {
    broken: AtomicBool,
    /// When the first command since the last reply was sent. Callers with a shorter time-out of
    /// their own give up before ours passes, so only this shows that the server has gone silent.
    waiting_since: Mutex<Option<Instant>>,
}

impl Health {
    fn is_good(&self, timeout: Duration) -> bool {
        !self.broken.load(Ordering::Relaxed)
            && self.waiting_since.lock().is_none_or(|since| since.elapsed() < timeout)
    }

    fn give_up(&self) {
        self.broken.store(true, Ordering::Relaxed);
    }
}

impl Node {
    /// Sends `command` once. With `asking`, a Cluster node takes it for a slot that it is importing.
    pub(super) async fn send(&self, command: &Cmd, asking: bool) -> Result<redis::Value, Failure> {
        let mut line = match self.working_line() {
            Some(line) => line,
            None => Box::pin(self.connect()).await?,
        };
        line.health.waiting_since.lock().get_or_insert_with(Instant::now);
        let sent = if asking {
            let mut both = redis::pipe();
            both.cmd("ASKING").add_command(command.clone());
            let replies = Box::pin(line.connection.send_packed_commands(&both, 1, 1)).await;
            replies.map(|mut replies| replies.pop().unwrap_or_default())
        } else {
            line.connection.send_packed_command(command).await
        };
        *line.health.waiting_since.lock() = None;
        let failure = match sent {
            Ok(redis::Value::ServerError(error)) => Failure::Refused(error.into()),
            Ok(reply) => return Ok(reply),
            Err(error) if error.code().is_some() => Failure::Refused(error),
            Err(error) => Failure::Lost(error),
        };
        // After a failover, the same name may lead to the new primary.
        if matches!(failure.code(), None | Some("READONLY")) {
            line.health.give_up();
        }
        Err(failure)
    }

    pub(super) fn hang_up(&self) {
        *self.line.lock() = None;
    }

    fn working_line(&self) -> Option<Line> {
        self.line.lock().clone().filter(|line| line.health.is_good(self.dialer.timeout))
    }

    /// Callers that arrive during an attempt share its result.
    async fn connect(&self) -> Result<Line, Failure> {
        let arrived = Instant::now();
        let mut last_failure = self.last_failure.lock().await;
        if let Some(line) = self.working_line() {
            return Ok(line);
        }
        if let Some((_, failure)) = last_failure.as_ref().filter(|(at, _)| *at > arrived) {
            return Err(failure.clone());
        }
        let health = Arc::<Health>::default();
        let watched = Arc::clone(&health);
        let on_push = move |push: PushInfo| {
            if push.kind == PushKind::Disconnection {
                watched.give_up();
            }
        };
        match self.dialer.dial(on_push).await {
            Ok(connection) => Ok(self.line.lock().insert(Line { connection, health }).clone()),
            Err(error) => {
                Err(last_failure.insert((Instant::now(), Failure::NotSent(error))).1.clone())
            }
        }
    }
}
