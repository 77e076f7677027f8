//! The connections. Each is opened when it is first needed, and serves one call at a time.

use std::{mem, pin::pin, time::Duration};

use futures_core::future::BoxFuture;
use futures_util::{
    FutureExt,
    future::{Either, Fuse, FusedFuture, select},
};
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};
use tokio_postgres::{Client, Config};

use super::{
    failure::{Failure, describe, unavailable},
    outage::Outage,
    target::Target,
};
use crate::protocol::Error;

#[cfg(feature = "postgres-tls")]
type Tls = tokio_postgres_rustls::MakeRustlsConnect;
#[cfg(not(feature = "postgres-tls"))]
type Tls = tokio_postgres::NoTls;

type Socket = Fuse<BoxFuture<'static, ()>>;

pub(super) struct Pool {
    config: Config,
    tls: Tls,
    size: u16,
    pub(super) timeout: Duration,
    permits: Semaphore,
    idle: Mutex<Vec<Connection>>,
    outage: Outage,
}

/// Whoever uses the client also drives its socket, so no task has to outlive a runtime.
struct Connection {
    client: Client,
    socket: Socket,
}

impl Connection {
    /// Notices that the server has hung up, or that the socket's runtime has shut down.
    fn is_open(&mut self) -> bool {
        (&mut self.socket).now_or_never();
        !self.socket.is_terminated()
    }
}

impl Pool {
    pub(super) fn new(target: Target, size: u16, timeout: Duration) -> Result<Self, Error> {
        let (tls, mut config) = (tls(&target)?, target.config);
        // The driver tries the hosts in turn, so a silent one must leave time for the others.
        let hosts = config.get_hosts().len().max(config.get_hostaddrs().len());
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(timeout / u32::try_from(hosts.max(1)).unwrap_or(u32::MAX));
        }
        let (permits, outage) = (Semaphore::new(size.into()), Outage::new(timeout));
        Ok(Self { config, tls, size, timeout, permits, idle: Mutex::default(), outage })
    }

    /// Waits for a connection. The time-out covers the wait and connecting.
    pub(super) async fn checkout(&self) -> Result<Checkout<'_>, Error> {
        let checkout = async {
            let _permit = self.permits.acquire().await.map_err(|_| Error::Closed)?;
            let connection = match self.take_idle() {
                Some(connection) => connection,
                None => Box::pin(self.outage.connect(self.connect())).await?,
            };
            Ok(Checkout { pool: self, connection, _permit })
        };
        let late = |_| Err(unavailable("no connection to Postgres was to be had in time"));
        timeout(self.timeout, checkout).await.unwrap_or_else(late)
    }

    fn take_idle(&self) -> Option<Connection> {
        loop {
            let mut connection = self.idle.lock().pop()?;
            if connection.is_open() {
                return Some(connection);
            }
        }
    }

    #[cfg_attr(not(feature = "postgres-tls"), expect(clippy::clone_on_copy))]
    async fn connect(&self) -> Result<Connection, Error> {
        let connected = self.config.connect(self.tls.clone()).await;
        let (client, socket) = connected.map_err(|error| unavailable(describe(&error)))?;
        Ok(Connection { client, socket: socket.map(drop).boxed().fuse() })
    }

    /// Waits for the calls that have a connection or are waiting for one, and then hangs up.
    pub(super) async fn close(&self) {
        let _all = self.permits.acquire_many(self.size.into()).await;
        self.permits.close();
        let idle = mem::take(&mut *self.idle.lock());
        for Connection { client, socket } in idle {
            drop(client);
            // One poll sends the `Terminate` message.
            socket.now_or_never();
        }
    }
}

/// A connection that is in use. It goes back to the pool only after a call that succeeded.
pub(super) struct Checkout<'a> {
    pool: &'a Pool,
    connection: Connection,
    _permit: SemaphorePermit<'a>,
}

impl Checkout<'_> {
    /// The client, and what drives it.
    pub(super) fn split(&mut self) -> (&Client, Driver<'_>) {
        (&self.connection.client, Driver(&mut self.connection.socket))
    }

    pub(super) fn finish<T>(self, result: Result<T, Failure>) -> Result<T, Failure> {
        match &result {
            Ok(_) => {
                self.pool.outage.end();
                self.pool.idle.lock().push(self.connection);
            }
            Err(Failure::Undone(_)) => {}
            // The other connections are most likely broken too.
            Err(Failure::Disconnected(_) | Failure::TimedOut) => self.pool.idle.lock().clear(),
        }
        result
    }
}

pub(super) struct Driver<'a>(&'a mut Socket);

impl Driver<'_> {
    /// Runs `work`, which uses the connection's client, for at most `limit`.
    pub(super) async fn run<T>(
        self,
        limit: Duration,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let driven = async {
            match select(pin!(work), self.0).await {
                Either::Left((result, _)) => result,
                // The client now gives what had arrived, or an error.
                Either::Right(((), work)) => work.await,
            }
        };
        timeout(limit, driven).await.unwrap_or(Err(Failure::TimedOut))
    }
}

#[cfg(feature = "postgres-tls")]
fn tls(target: &Target) -> Result<Tls, Error> {
    super::tls::connector(&target.trust)
}

#[cfg(not(feature = "postgres-tls"))]
fn tls(Target { config, trust }: &Target) -> Result<Tls, Error> {
    let has_identity = trust.certificate_file.is_some() || trust.key_file.is_some();
    if has_identity || config.get_ssl_mode() == tokio_postgres::config::SslMode::Require {
        return Err(Error::invalid_setting(
            "this URL needs TLS: turn on the feature `postgres-tls`",
        ));
    }
    Ok(tokio_postgres::NoTls)
}
