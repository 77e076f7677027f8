//! A user name and a password that change while the store runs.

use std::{fmt, sync::Arc, time::Duration};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use redis::{RedisConnectionInfo, aio::MultiplexedConnection};
use tokio::time::{sleep, timeout};
use tower::BoxError;

use super::failure::{Effect, Failure};
use crate::{
    protocol::{Cause, Error},
    sync::catch_panic,
};

/// The least time between two renewals, for a source that gives its old token until that has ended.
const MIN_PAUSE: Duration = Duration::from_millis(100);
/// The longest pause after a renewal that failed.
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(5);

/// What a connection to Redis logs in with. See
/// [`RedisBuilder::credentials`](crate::store::RedisBuilder::credentials).
#[derive(Clone)]
#[must_use]
pub struct RedisCredentials {
    user: String,
    password: String,
    valid_for: Option<Duration>,
}

impl RedisCredentials {
    /// A user and its password or token. On a server with no users, the user is `default`.
    pub fn new(user: impl Into<String>, password: impl Into<String>) -> Self {
        let user = Some(user.into()).filter(|user| !user.is_empty());
        Self { user: user.unwrap_or("default".into()), password: password.into(), valid_for: None }
    }

    /// How long the token has left. After two thirds of that time, an open connection asks for
    /// credentials again, and logs in with those.
    pub fn valid_for(self, time: Duration) -> Self {
        Self { valid_for: Some(time), ..self }
    }

    pub(super) fn apply_to(&self, settings: RedisConnectionInfo) -> RedisConnectionInfo {
        settings.set_username(&self.user).set_password(&self.password)
    }
}

impl fmt::Debug for RedisCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisCredentials")
            .field("user", &self.user)
            .field("valid_for", &self.valid_for)
            .finish_non_exhaustive()
    }
}

type Fetching = BoxFuture<'static, Result<RedisCredentials, BoxError>>;

/// The app's function that gives credentials.
#[derive(Clone)]
pub(crate) struct CredentialSource(Arc<dyn Fn() -> Fetching + Send + Sync>);

impl CredentialSource {
    pub(crate) fn new<F, E>(fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<RedisCredentials, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        Self(Arc::new(move || fetch().map_err(E::into).boxed()))
    }

    pub(super) async fn fetch(&self, limit: Duration) -> Result<RedisCredentials, Error> {
        let why = match catch_panic(async { Ok(timeout(limit, (self.0)()).await) }).await {
            Ok(Ok(Ok(credentials))) => return Ok(credentials),
            Ok(Ok(Err(error))) => format!("failed: {error}"),
            Ok(Err(_)) => "did not answer in time".into(),
            Err(_) => "panicked".into(),
        };
        Err(Error::Unavailable(Cause::new(format!("the source of Redis's credentials {why}"))))
    }

    /// Logs `connection` in again before each token ends. Its other commands go on meanwhile.
    pub(super) async fn keep_renewing(
        self,
        mut connection: MultiplexedConnection,
        mut current: RedisCredentials,
        limit: Duration,
    ) {
        while let Some(valid_for) = current.valid_for {
            sleep((valid_for / 3 * 2).max(MIN_PAUSE)).await;
            let mut has_failed = false;
            current = loop {
                match self.renew(&mut connection, limit).await {
                    Ok(renewed) => break renewed,
                    Err(error) if !std::mem::replace(&mut has_failed, true) => {
                        tracing::warn!(%error, "renewing a Redis login failed, and will be tried again");
                    }
                    Err(_) => {}
                }
                sleep((valid_for / 20).clamp(MIN_PAUSE, MAX_RETRY_PAUSE)).await;
            };
        }
    }

    async fn renew(
        &self,
        connection: &mut MultiplexedConnection,
        limit: Duration,
    ) -> Result<RedisCredentials, Error> {
        let credentials = self.fetch(limit).await?;
        let mut log_in = redis::cmd("AUTH");
        log_in.arg((&credentials.user, &credentials.password));
        let logged_in = log_in.exec_async(connection).await;
        logged_in.map_err(|error| Failure::NotSent(error).into_error(Effect::Repeatable))?;
        Ok(credentials)
    }
}
