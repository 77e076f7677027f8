//! The server's own keyspace notifications.

use std::{
    collections::HashMap,
    fmt, mem,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_core::future::BoxFuture;
use futures_util::{
    FutureExt,
    future::{Either, select, try_join_all},
    stream,
};
use redis::{FromRedisValue, PushInfo, PushKind, ToRedisArgs};
use tokio::{
    sync::broadcast::{self, error::RecvError},
    time::sleep,
};

use crate::{
    protocol::{Error, Expirations, Key},
    store::redis::transport::{
        Connection, Effect, Failure, Node, Router, is_replica, parse, role_query,
    },
    sync::{Background, Supervisor, portable_sleep},
    telemetry::events_lost,
};

const PARAMETER: &str = "notify-keyspace-events";
const BACKLOG: usize = 1 << 16;
const HEARTBEAT: Duration = Duration::from_millis(250);

/// A subscription to keyspace notifications, yet to be awaited. See
/// [`Redis::notifications`](crate::store::Redis::notifications).
#[must_use = "nothing is subscribed until this is awaited"]
pub struct Notifications {
    router: Arc<Router>,
    flags: String,
}

impl Notifications {
    pub(crate) fn new(router: Arc<Router>) -> Self {
        Self { router, flags: "Ex".into() }
    }

    /// What to set the server's `notify-keyspace-events` to if that is empty. The default is `Ex`.
    /// With `""`, no `CONFIG` is sent at all, as ElastiCache needs.
    pub fn flags(self, flags: impl Into<String>) -> Self {
        Self { flags: flags.into().trim().into(), ..self }
    }
}

impl IntoFuture for Notifications {
    type Output = Result<Expirations<Key>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        async move {
            if !self.flags.is_empty() {
                check_flags(&self.flags, "the flags")?;
            }
            let (sender, receiver) = broadcast::channel(BACKLOG);
            let listener =
                Listener { router: Arc::downgrade(&self.router), flags: self.flags, sender };
            let mut first = listener.connect().await?;
            let (task, supervisor) = (Background::default(), self.router.supervisor.clone());
            // A restart has no connections, so it reconnects and reports the gap.
            task.start(&supervisor, move || listener.clone().keep_connected(mem::take(&mut first)));
            let inbox = Inbox { receiver, supervisor, _listener: task };
            Ok(Expirations::new(stream::unfold(inbox, |mut inbox| async {
                Some((inbox.next().await?, inbox))
            })))
        }
        .boxed()
    }
}

impl fmt::Debug for Notifications {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notifications").field("flags", &self.flags).finish_non_exhaustive()
    }
}

fn check_flags(flags: &str, whose: &str) -> Result<(), Error> {
    if flags.contains('E') && flags.contains(['x', 'A']) {
        return Ok(());
    }
    Err(Error::invalid_setting(format!(
        "{whose} `{flags}` deliver no expiries: {PARAMETER} needs `E`, and `x` or `A`"
    )))
}

async fn config<T: FromRedisValue>(node: &Node, args: impl ToRedisArgs) -> Result<T, Error> {
    match node.send(&("CONFIG", args), false).await {
        Err(failure @ Failure::Refused(_)) if !failure.is_transient() => {
            Err(Error::invalid_setting(format!(
                "the server refused CONFIG, or the flags: set {PARAMETER} to `Ex` there yourself, \
                 and pass `.flags(\"\")`"
            )))
        }
        answer => parse(answer, Effect::Repeatable),
    }
}

/// The subscriber's end of the notifications.
struct Inbox {
    receiver: broadcast::Receiver<Result<Key, Error>>,
    supervisor: Supervisor,
    _listener: Background,
}

impl Inbox {
    async fn next(&mut self) -> Option<Result<Key, Error>> {
        loop {
            // The listener's runtime may have shut down, and a waiting subscriber sends no command.
            self.supervisor.resume();
            match select(pin!(self.receiver.recv()), pin!(portable_sleep(HEARTBEAT))).await {
                Either::Left((Ok(item), _)) => return Some(item),
                Either::Left((Err(RecvError::Lagged(count)), _)) => {
                    return Some(Err(events_lost(Some(count))));
                }
                Either::Left((Err(RecvError::Closed), _)) => return None,
                Either::Right(_) => {}
            }
        }
    }
}

/// Keeps a subscribed connection to each primary, and forwards what they push.
#[derive(Clone)]
struct Listener {
    router: Weak<Router>,
    flags: String,
    sender: broadcast::Sender<Result<Key, Error>>,
}

/// A subscribed connection to each primary, by address.
type Connections = HashMap<String, Connection>;

impl Listener {
    async fn primaries(&self) -> Result<Vec<Arc<Node>>, Error> {
        self.router.upgrade().ok_or(Error::Closed)?.primaries().await
    }

    async fn connect(&self) -> Result<Connections, Error> {
        let nodes = self.primaries().await?;
        Ok(try_join_all(nodes.iter().map(|node| self.listen(node))).await?.into_iter().collect())
    }

    async fn listen(&self, node: &Node) -> Result<(String, Connection), Error> {
        if !self.flags.is_empty() {
            self.configure(node).await?;
        }
        let sender = self.sender.clone();
        let on_push = move |mut push: PushInfo| {
            if let (PushKind::Message, Some(redis::Value::BulkString(key))) =
                (push.kind, push.data.pop())
            {
                let _ = sender.send(Ok(key.into()));
            }
        };
        let mut connection = node
            .config
            .connect(on_push)
            .await
            .map_err(|failure| failure.into_error(Effect::Repeatable))?;
        let channel = format!("__keyevent@{}__:expired", node.config.database());
        match connection.subscribe(&channel).await {
            Ok(()) => Ok((node.config.address(), connection)),
            Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => {
                Err(Error::invalid_setting(format!(
                    "the Redis user needs `+subscribe` and `&{channel}`"
                )))
            }
            Err(error) => Err(Failure::Lost(error).into_error(Effect::Repeatable)),
        }
    }

    async fn configure(&self, node: &Node) -> Result<(), Error> {
        let current: HashMap<String, String> = config(node, ("GET", PARAMETER)).await?;
        match current.get(PARAMETER).filter(|flags| !flags.is_empty()) {
            Some(flags) => check_flags(flags, "the server's flags"),
            None => config(node, ("SET", PARAMETER, &self.flags)).await,
        }
    }

    async fn keep_connected(self, mut connections: Connections) {
        loop {
            while self.is_healthy(&mut connections).await {
                sleep(HEARTBEAT).await;
            }
            connections.clear();
            let mut reported = false;
            while connections.is_empty() {
                match self.connect().await {
                    Ok(connected) => connections = connected,
                    Err(Error::Closed) => return,
                    Err(error) => {
                        if !matches!(error, Error::Unavailable(_))
                            && !mem::replace(&mut reported, true)
                        {
                            let _ = self.sender.send(Err(error));
                        }
                        sleep(HEARTBEAT).await;
                    }
                }
            }
            let _ = self.sender.send(Err(events_lost(None)));
        }
    }

    /// Whether each primary has a connection that answers.
    async fn is_healthy(&self, connections: &mut Connections) -> bool {
        let Ok(nodes) = self.primaries().await else { return false };
        let hello = role_query();
        nodes.iter().all(|node| connections.contains_key(&node.config.address()))
            && try_join_all(
                connections.values_mut().map(|connection| connection.send_packed_command(&hello)),
            )
            .await
            .is_ok_and(|replies| !replies.iter().any(is_replica))
    }
}
