//! The store as a tower service.

use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, future::Shared};
use tower_service::Service;

use super::{
    bare,
    database::{Database, runtime},
    entries::Entries,
    listings, log,
    stats::stats,
    streams,
};
use crate::{
    protocol::{Capabilities, Error, Kind, Op, Request, Response},
    sync::{Background, Supervisor},
};

/// A store on Postgres 15 or later, for an app that runs as several instances.
///
/// The server's clock decides every deadline, and a write is as durable as the server's own commits.
/// The calls of concurrent callers share round trips and transactions. The store reconnects by
/// itself, and never sends a write twice: after a lost reply the caller gets
/// [`Error::OutcomeUnknown`]. It works through PgBouncer in transaction mode.
///
/// ```no_run
/// use std::time::Duration;
/// use tower::Layer;
/// use tower_ttl::{Kv, TtlLayer, store::Postgres};
///
/// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
/// let postgres = Postgres::connect("postgres://app@localhost/shop").await?;
/// let kv = Kv::new(TtlLayer::new(Duration::from_secs(3600)).layer(postgres));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Postgres {
    parts: Arc<Parts>,
    /// The wait for room in the backlog, while this clone is not ready.
    room: Option<Shared<BoxFuture<'static, ()>>>,
}

/// What the clones of a store share.
struct Parts {
    database: Arc<Database>,
    entries: Entries,
    supervisor: Supervisor,
    reclaimer: Background,
}

impl Postgres {
    /// Call it inside a runtime.
    pub(super) fn new(database: Database) -> Self {
        let (grace, database) = (database.grace, Arc::new(database));
        let (supervisor, reclaimer) = (Supervisor::default(), Background::default());
        let weak = Arc::downgrade(&database);
        reclaimer.start(&supervisor, move || streams::keep_reclaiming(weak.clone(), grace));
        let parts = Parts { entries: Entries::new(&database), database, supervisor, reclaimer };
        Self { parts: Arc::new(parts), room: None }
    }
}

impl Parts {
    async fn serve(self: Arc<Self>, request: Request) -> Result<Response, Error> {
        request.check_limits()?;
        runtime()?;
        self.supervisor.resume();
        let Self { database, entries, .. } = &*self;
        Ok(match request.op {
            Op::Read { keys, payloads } => {
                Response::Snapshot(entries.read(&keys, payloads).await?.into())
            }
            Op::Commit(commit) => Response::written(entries.commit(*commit, None).await?),
            Op::Get { key } => Response::found(Box::pin(bare::get(entries, &key)).await?),
            Op::Set { key, value, guard } => {
                request.extensions.refuse_expiry()?;
                Response::written(Box::pin(bare::set(entries, key, value, guard)).await?)
            }
            Op::Delete { key, guard } => {
                Response::written(Box::pin(bare::delete(entries, key, guard)).await?)
            }
            Op::Upload { body, .. } => {
                Response::Value(Box::pin(streams::upload(database, body)).await?)
            }
            Op::Keys { prefix } => Response::Keys(listings::keys(database, prefix)),
            Op::Tagged { tag } => Response::Keys(listings::tagged(database, tag)),
            Op::Due { .. } => Response::Keys(listings::due(database)),
            Op::Clear { prefix } => {
                Box::pin(listings::clear(database, prefix)).await?;
                Response::written(true)
            }
            Op::Log(op) => {
                let answer = |database: Arc<_>| async move { log::answer(&database, *op).await };
                database.detached(answer).await?.into()
            }
            Op::Stats => {
                database.detached(|database| async move { stats(&database).await }).await?.into()
            }
            Op::Close => {
                self.reclaimer.stop();
                database.pool.close().await;
                Response::Done
            }
            Op::Hello(_) => {
                let mut ours = Capabilities::new(Kind::Indexed { own_clock: true });
                (ours.guards, ours.streams, ours.hints.durable) = (true, true, true);
                ours.into()
            }
            _ => Response::Unsupported,
        })
    }
}

impl Service<Request> for Postgres {
    type Response = Response;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Response, Error>>;

    /// A caller that gives up here leaves nothing in the queue. If the server has stalled, the store
    /// is ready again, so that reads go on and writes fail quickly.
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let backlog = &self.parts.entries.backlog;
        if backlog.is_full() {
            let room = self.room.get_or_insert_with(|| {
                let backlog = Arc::clone(backlog);
                async move { backlog.room().await.unwrap_or(()) }.boxed().shared()
            });
            ready!(room.poll_unpin(cx));
        }
        self.room = None;
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        Arc::clone(&self.parts).serve(request).boxed()
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = format_args!("{}", self.parts.database.schema);
        f.debug_struct("Postgres").field("schema", &schema).finish_non_exhaustive()
    }
}
