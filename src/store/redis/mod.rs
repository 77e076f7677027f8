mod builder;
mod checks;
mod claims;
#[cfg(feature = "redis-cluster")]
mod cluster;
mod dialer;
mod failure;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod hints;
mod layout;
mod life;
mod line;
mod link;
mod node;
mod notifications;
mod scan;
mod script;
#[cfg(feature = "redis-sentinel")]
mod sentinel;
mod streams;
mod subscribe;
mod transfer;
mod values;

use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tower_service::Service;

pub use self::{builder::RedisBuilder, notifications::Notifications};
use self::{claims::Claims, hints::Hints, layout::Layout, link::Link};
use crate::protocol::{Capabilities, Error, Op, Request, Response};

/// A store on Redis 7.0 or later, or on Valkey, for an app that runs as several instances.
///
/// A value with a fixed deadline is its own bytes under the prefix and its key, with the server's
/// own expiry. Every operation is atomic on the server and uses the server's clock. The store
/// reconnects by itself, and never sends a write twice: after a lost reply the caller gets
/// [`Error::OutcomeUnknown`]. `docs/redis.md` has the rest.
///
/// ```no_run
/// use std::time::Duration;
/// use tower::Layer;
/// use tower_ttl::{Kv, TtlLayer, store::Redis};
///
/// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
/// let redis = Redis::builder().prefix("shop:").connect("redis://127.0.0.1").await?;
/// let kv = Kv::new(TtlLayer::new(Duration::from_secs(3600)).layer(redis));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Redis(Arc<Server>);

/// What the clones of a store share.
struct Server {
    link: Link,
    layout: Layout,
    hints: Hints,
    claims: Claims,
}

impl Redis {
    /// Connects to one server, with the default settings.
    ///
    /// `url` is `redis://[[user]:password@]host[:port][/database]`, or `rediss://…` with the
    /// feature `redis-tls`.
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

impl Server {
    async fn serve(self: Arc<Self>, request: Request) -> Result<Response, Error> {
        let Request { op, extensions } = request;
        Ok(match op {
            Op::Has { key } => {
                self.ttl(&key).await?.map_or(Response::Missing, |_| Response::Present)
            }
            Op::Ttl { key } => self.ttl(&key).await?.map_or(Response::Missing, Response::Remaining),
            Op::Load { key, renew } => self
                .load(&key, renew)
                .await?
                .map_or(Response::Missing, |entry| Response::Entry(Box::new(entry))),
            Op::Take { key } => Response::found(self.take(&key).await?),
            Op::Delete { key, guard } => Response::written(self.delete(&key, &guard).await?),
            Op::Expire { key, guard } => {
                Response::written(self.expire(&key, &guard, &extensions).await?)
            }
            Op::Copy { from, to } => Response::written(self.copy(&from, &to, false).await?),
            Op::Move { from, to } => Response::written(self.copy(&from, &to, true).await?),
            Op::Upload { key, body } => {
                Response::Value(self.upload(&key, body).await?.into_value())
            }
            Op::Keys { prefix } => Response::Keys(self.keys(prefix)),
            Op::Clear { prefix } => self.clear(prefix).await.map(|()| Response::written(true))?,
            Op::Sweep => Response::Swept(self.sweep().await?),
            Op::StartEvents(settings) => {
                self.start_events(settings).await.map(|()| Response::Done)?
            }
            Op::Subscribe(subscription) => Response::Events(self.subscribe(*subscription).await?),
            Op::Close => {
                self.claims.close();
                self.link.close();
                Response::Done
            }
            Op::Hello(_) => Response::Capabilities(Box::new(Capabilities::complete())),
            _ => Response::Unsupported,
        })
    }
}

impl Service<Request> for Redis {
    type Response = Response;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Response, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        if let Err(error) = request.op.check_limits() {
            return std::future::ready(Err(error)).boxed();
        }
        let server = Arc::clone(&self.0);
        // The two common operations get small futures of their own.
        match request.op {
            Op::Get { key } => server.get(key).map_ok(Response::found).boxed(),
            Op::Set { key, value, guard } => {
                server.set(key, value, guard, request.extensions).map_ok(Response::written).boxed()
            }
            _ => server.serve(request).boxed(),
        }
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").field("prefix", &self.0.layout.prefix).finish_non_exhaustive()
    }
}
