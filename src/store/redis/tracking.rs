//! Reports the changes under the prefix, by client tracking in broadcast mode.
//!
//! Each primary gets a connection of its own for this, so reads and writes need no extra command,
//! and the server keeps nothing for each key. It pushes a change before it answers a later command
//! on that connection, so an answer proves that all earlier changes have been heard.

use std::{
    collections::HashMap,
    future::ready,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, future::try_join_all, stream};
use redis::{PushInfo, PushKind, Value, aio::MultiplexedConnection};
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep, timeout},
};

use super::{
    commands::Commands,
    transport::{Connection, Node, is_replica, role_query, server_mode},
};
use crate::protocol::{Change, Changes, Error, Key};

const HEARTBEAT: Duration = Duration::from_millis(200);
/// A watcher that falls this many changes behind gets a gap.
const BACKLOG: usize = 1 << 16;
/// The pause before a server that refuses tracking is asked again.
const RETRY_REFUSED: Duration = Duration::from_secs(30);

/// The changes to the keys that start with `prefix`. They end with the store.
pub(super) fn watch(commands: &Arc<Commands>, prefix: Key) -> Changes {
    let (sender, mut receiver) = mpsc::channel(BACKLOG);
    let tracker = Arc::new(Tracker {
        commands: Arc::downgrade(commands),
        prefix,
        sender,
        overflowed: AtomicBool::new(false),
        disconnected: Notify::new(),
    });
    // Polling the stream drives the tracker, so it needs no task.
    let tracking = tracker.run().into_stream().filter_map(|()| ready(None));
    Changes::new(stream::select(stream::poll_fn(move |cx| receiver.poll_recv(cx)), tracking))
}

struct Tracker {
    commands: Weak<Commands>,
    prefix: Key,
    sender: mpsc::Sender<Change>,
    /// Set when a change found no room in the backlog.
    overflowed: AtomicBool,
    disconnected: Notify,
}

/// A tracking connection to each primary, by address.
type Connections = HashMap<String, Connection>;

impl Tracker {
    async fn run(self: Arc<Self>) {
        let mut refused_before = false;
        loop {
            match self.connect().await {
                Ok(connections) => self.report_while_healthy(connections).await,
                Err(Error::Closed) => return,
                Err(Error::Unsupported { .. }) => {
                    if !std::mem::replace(&mut refused_before, true) {
                        tracing::warn!("Redis refuses CLIENT TRACKING, so copies are short-lived");
                    }
                    self.send(Change::Unreported).await;
                    sleep(RETRY_REFUSED).await;
                }
                Err(error) => {
                    tracing::debug!(%error, "cannot track the changes in Redis");
                    sleep(HEARTBEAT).await;
                }
            }
        }
    }

    async fn report_while_healthy(&self, mut connections: Connections) {
        let mut strays = None;
        loop {
            let asked = Instant::now();
            if !self.is_healthy(&mut connections).await {
                // The pause keeps a server that connects and then fails from being hammered.
                return sleep(HEARTBEAT / 10).await;
            }
            // Values that came from a node without slots are not tracked.
            let now = self.commands.upgrade().map(|commands| commands.router.stray_redirects());
            let untracked = strays.replace(now) != Some(now);
            if self.overflowed.swap(false, Ordering::SeqCst) || untracked {
                self.send(Change::Gap).await;
            }
            self.send(Change::Heartbeat(asked)).await;
            let _ = timeout(HEARTBEAT, self.disconnected.notified()).await;
        }
    }

    async fn send(&self, change: Change) {
        // The receiver is dropped only together with this future.
        let _ = self.sender.send(change).await;
    }

    async fn primaries(&self) -> Result<Vec<Arc<Node>>, Error> {
        let router = Arc::clone(&self.commands.upgrade().ok_or(Error::Closed)?.router);
        // While copies answer every read, no command resumes the watch for a failover.
        router.supervisor.resume();
        router.primaries().await
    }

    async fn connect(self: &Arc<Self>) -> Result<Connections, Error> {
        let nodes = self.primaries().await?;
        Ok(try_join_all(nodes.iter().map(|node| self.track(node))).await?.into_iter().collect())
    }

    async fn track(self: &Arc<Self>, node: &Node) -> Result<(String, Connection), Error> {
        let prefix = self.commands.upgrade().ok_or(Error::Closed)?.layout.prefix.clone();
        let tracker = Arc::downgrade(self);
        let on_push = move |push| tracker.upgrade().iter().for_each(|it| it.on_push(&push));
        Ok((node.config.address(), node.config.connect_tracking(&prefix, on_push).await?))
    }

    fn on_push(&self, push: &PushInfo) {
        let report = |change| {
            if self.sender.try_send(change).is_err() {
                self.overflowed.store(true, Ordering::SeqCst);
            }
        };
        match (&push.kind, push.data.first()) {
            (PushKind::Invalidate, Some(Value::Array(names))) => {
                let Some(commands) = self.commands.upgrade() else { return };
                let keys = names.iter().filter_map(|name| match name {
                    Value::BulkString(name) => commands.layout.user_key(name),
                    _ => None,
                });
                keys.filter(|key| key.starts_with(&self.prefix)).map(Change::Key).for_each(report);
            }
            // A null stands for a flush.
            (PushKind::Invalidate, _) => report(Change::Gap),
            (PushKind::Disconnection, _) => self.disconnected.notify_one(),
            _ => {}
        }
    }

    /// Whether each primary has a connection, on which it answers as a primary.
    async fn is_healthy(&self, connections: &mut Connections) -> bool {
        let Ok(nodes) = self.primaries().await else { return false };
        nodes.iter().all(|node| connections.contains_key(&node.config.address()))
            && try_join_all(connections.values_mut().map(|connection| serves_keys(connection)))
                .await
                .is_ok_and(|serving| !serving.contains(&false))
    }
}

async fn serves_keys(connection: &mut MultiplexedConnection) -> redis::RedisResult<bool> {
    let hello: Value = role_query().query_async(connection).await?;
    if server_mode(&hello).as_deref() != Some("cluster") {
        return Ok(!is_replica(&hello));
    }
    // A primary that is cut off from its peers still answers, after another has taken its place.
    match redis::cmd("CLUSTER").arg("INFO").query_async::<String>(connection).await {
        Err(error) if error.code() == Some("NOPERM") => Ok(true),
        info => Ok(info?.contains("cluster_state:ok")),
    }
}
