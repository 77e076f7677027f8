//! The store as a tower service: each request goes to the commands or to the events.

use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tower_service::Service;

use super::{
    commands::Commands,
    events::{Claimer, Notifications, delete_group, groups, subscribe},
    health, tracking,
};
use crate::protocol::{Capabilities, Error, Kind, Op, OpKind, OpSet, Request, Response};

/// The layer builds any other operation from these.
const ANSWERED: OpSet = OpSet::NATIVE_MINIMUM.with(&[
    OpKind::Has,
    OpKind::Ttl,
    OpKind::Take,
    OpKind::Expire,
    OpKind::Copy,
    OpKind::Move,
    OpKind::Increment,
    OpKind::Atomic,
    OpKind::GetMany,
    OpKind::Upload,
    OpKind::Keys,
    OpKind::Tagged,
    OpKind::Clear,
    OpKind::Sweep,
    OpKind::StartEvents,
    OpKind::Subscribe,
    OpKind::Groups,
    OpKind::DeleteGroup,
    OpKind::Watch,
    OpKind::Ping,
    OpKind::Stats,
    OpKind::Close,
]);

/// A store on Redis 7.0 or later, or on Valkey, for an app that runs as several instances.
///
/// A value with a fixed deadline is its own bytes under the prefix and its key, with the server's
/// own expiry. Every operation is atomic on the server and uses the server's clock. The store
/// reconnects by itself, and never sends a write twice: after a lost reply the caller gets
/// [`Error::OutcomeUnknown`]. Connecting refuses a replica, and a server that
/// [evicts keys](crate::store::RedisBuilder::allow_eviction).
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
pub struct Redis(Arc<Parts>);

/// What the clones of a store share.
struct Parts {
    commands: Arc<Commands>,
    claimer: Arc<Claimer>,
}

impl Redis {
    pub(super) fn new(commands: Commands, poll_interval: Duration) -> Self {
        let commands = Arc::new(commands);
        let claimer = Arc::new(Claimer::new(Arc::clone(&commands), poll_interval));
        Self(Arc::new(Parts { commands, claimer }))
    }

    /// The full name of each key of the database that the server reclaims, whoever wrote it.
    ///
    /// This is best effort. A notification has no value, comes only when the server gets round to
    /// the key, and is lost while there is no connection, which the stream then reports with
    /// [`Error::EventsLost`]. For your own keys, use [`Kv::expirations`](crate::Kv::expirations).
    pub fn notifications(&self) -> Notifications {
        Notifications::new(Arc::clone(&self.0.commands.router))
    }
}

impl Parts {
    async fn serve(self: Arc<Self>, request: Request) -> Result<Response, Error> {
        let Request { op, extensions } = request;
        let Self { commands, claimer } = &*self;
        Ok(match op {
            Op::Get { key } => Response::found(Arc::clone(commands).get(key).await?),
            Op::Set { key, value, guard } => {
                Response::written(Arc::clone(commands).set(key, value, guard, extensions).await?)
            }
            Op::Has { key } => {
                commands.ttl(&key).await?.map_or(Response::Missing, |_| Response::Present)
            }
            Op::Ttl { key } => {
                commands.ttl(&key).await?.map_or(Response::Missing, Response::Remaining)
            }
            Op::Load { key, renew } => commands
                .load(&key, renew)
                .await?
                .map_or(Response::Missing, |entry| Response::Entry(Box::new(entry))),
            Op::Take { key } => Response::found(commands.take(&key).await?),
            Op::Delete { key, guard } => Response::written(commands.delete(&key, &guard).await?),
            Op::Expire { key, guard } => {
                Response::written(commands.expire(&key, &guard, &extensions).await?)
            }
            Op::Copy { from, to } => Response::written(commands.copy(&from, &to, false).await?),
            Op::Move { from, to } => Response::written(commands.copy(&from, &to, true).await?),
            Op::Increment { key, by } => {
                Response::Count(Box::new(commands.increment(&key, by, &extensions).await?))
            }
            Op::Atomic(calls) => Response::written(commands.atomic(calls).await?),
            Op::GetMany { keys } => Response::Values(commands.get_many(&keys).await?),
            Op::Tagged { tag } => Response::Keys(commands.tagged(&tag)),
            Op::Upload { key, body } => {
                Response::Value(commands.upload(&key, body).await?.into_value())
            }
            Op::Keys { prefix } => Response::Keys(Arc::clone(commands).keys(prefix)),
            Op::Clear { prefix } => {
                commands.clear(prefix).await.map(|()| Response::written(true))?
            }
            Op::Sweep => {
                commands.end_lapsed_holds().await?;
                Response::Swept(claimer.sweep().await?)
            }
            Op::StartEvents(settings) => claimer.start(*settings).await.map(|()| Response::Done)?,
            Op::Subscribe(subscription) => {
                Response::Events(subscribe(claimer, *subscription).await?)
            }
            Op::Groups { prefix } => Response::Groups(groups(commands, &prefix).await?),
            Op::DeleteGroup(group) => Response::written(delete_group(commands, &group).await?),
            Op::Watch { prefix } => Response::Changes(tracking::watch(commands, prefix)),
            Op::Ping => health::ping(commands).await.map(|()| Response::Done)?,
            Op::Stats => health::stats(commands).await?.into(),
            Op::Close => {
                claimer.close();
                commands.router.close();
                Response::Done
            }
            Op::Hello(_) => {
                let mut ours = Capabilities::new(Kind::Native(ANSWERED));
                ours.streams = true;
                ours.into()
            }
            Op::DeleteDue(_) | Op::Read { .. } | Op::Commit(_) | Op::Due { .. } | Op::Log(_) => {
                Response::Unsupported
            }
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
        if let Err(error) = request.check_limits() {
            return std::future::ready(Err(error)).boxed();
        }
        if let Some(hold) = self.0.commands.hold(&request.op) {
            let parts = Arc::clone(&self.0);
            return Box::pin(async move {
                parts.commands.throttle.wait(hold).await;
                parts.serve(request).await
            });
        }
        let commands = || Arc::clone(&self.0.commands);
        // The two common operations get small futures of their own.
        match request.op {
            Op::Get { key } => commands().get(key).map_ok(Response::found).boxed(),
            Op::Set { key, value, guard } => commands()
                .set(key, value, guard, request.extensions)
                .map_ok(Response::written)
                .boxed(),
            _ => Arc::clone(&self.0).serve(request).boxed(),
        }
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis")
            .field("prefix", &self.0.commands.layout.prefix)
            .finish_non_exhaustive()
    }
}
