//! Opening a connection, and the tasks that belong to it.

use std::{
    io,
    ops::{Deref, DerefMut},
};

use redis::{AsyncConnectionConfig, PushInfo, RedisError, aio::MultiplexedConnection};
use tokio::{sync::Semaphore, task::JoinSet, time::timeout};

use super::{
    connection_config::ConnectionConfig,
    failure::{Effect, Failure},
    role::{is_replica, role_query},
};
use crate::protocol::Error;

/// A connection that is logged in. It closes when this is dropped, even if it has clones.
pub(crate) struct Connection {
    inner: MultiplexedConnection,
    /// The task that reads and writes the socket, and the one that renews the login.
    _tasks: JoinSet<()>,
}

impl ConnectionConfig {
    pub(crate) async fn connect(
        &self,
        on_push: impl Fn(PushInfo) + Send + Sync + 'static,
    ) -> Result<Connection, Failure> {
        let (mut settings, mut login) = (self.info.redis_settings().clone(), None);
        if let Some(source) = &self.credentials {
            let credentials = source.fetch(self.timeout).await.map_err(Failure::Unusable)?;
            settings = credentials.apply_to(settings);
            login = Some((source.clone(), credentials));
        }
        let config = AsyncConnectionConfig::new()
            .set_response_timeout(Some(self.timeout))
            // A command that had to wait for room could be overtaken by a later one.
            .set_pipeline_buffer_size(Semaphore::MAX_PERMITS)
            .set_push_sender(move |push| {
                on_push(push);
                Ok::<_, ()>(())
            });
        let connecting = timeout(self.timeout, async {
            MultiplexedConnection::new_with_config(&settings, self.open_socket().await?, config)
                .await
        });
        let timed_out = |_| Err(io::Error::from(io::ErrorKind::TimedOut).into());
        let (mut inner, driver) = connecting.await.unwrap_or_else(timed_out).map_err(not_opened)?;

        let mut tasks = JoinSet::new();
        tasks.spawn(driver);
        if let Some((source, credentials)) = login {
            tasks.spawn(source.keep_renewing(inner.clone(), credentials, self.timeout));
        }
        if self.checks_role {
            let hello = inner.send_packed_command(&role_query()).await;
            if is_replica(&hello.map_err(Failure::NotSent)?) {
                return Err(Failure::Replica);
            }
        }
        Ok(Connection { inner, _tasks: tasks })
    }

    /// A connection on which the server pushes the name of each changed key that starts with `prefix`.
    /// A server that refuses gives [`Error::Unsupported`].
    pub(crate) async fn connect_tracking(
        &self,
        prefix: &str,
        on_push: impl Fn(PushInfo) + Send + Sync + 'static,
    ) -> Result<Connection, Error> {
        let failed = |failure: Failure| failure.into_error(Effect::Repeatable);
        let mut connection = self.connect(on_push).await.map_err(failed)?;
        let mut start = redis::cmd("CLIENT");
        start.arg(("TRACKING", "ON", "BCAST", "PREFIX", prefix));
        match start.exec_async(&mut connection.inner).await {
            Ok(()) => Ok(connection),
            Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => {
                Err(Error::unsupported("client tracking, on this server"))
            }
            Err(error) => Err(failed(Failure::Lost(error))),
        }
    }
}

fn not_opened(error: RedisError) -> Failure {
    #[cfg(feature = "redis-tls")]
    if let Some(cause) = std::error::Error::source(&error).and_then(as_io_error)
        && let Some(what) = super::tls::wrong_setting(cause)
    {
        return Failure::Unusable(Error::invalid_setting(what));
    }
    Failure::NotSent(error)
}

/// redis-rs shares the cause of an error through an `Arc`.
#[cfg(feature = "redis-tls")]
fn as_io_error<'a>(cause: &'a (dyn std::error::Error + 'static)) -> Option<&'a io::Error> {
    let shared = cause.downcast_ref::<std::sync::Arc<dyn std::error::Error + Send + Sync>>();
    shared.map_or(cause.downcast_ref(), |shared| shared.downcast_ref())
}

impl Deref for Connection {
    type Target = MultiplexedConnection;

    fn deref(&self) -> &MultiplexedConnection {
        &self.inner
    }
}

impl DerefMut for Connection {
    fn deref_mut(&mut self) -> &mut MultiplexedConnection {
        &mut self.inner
    }
}
