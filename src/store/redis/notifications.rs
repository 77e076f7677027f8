//! The server's own keyspace notifications.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, future::try_join_all, stream};
use redis::{FromRedisValue, PushInfo, PushKind, ToRedisArgs, aio::MultiplexedConnection};
use tokio::{
    sync::broadcast::{self, error::RecvError},
    time::sleep,
};

use super::{
    Redis, Server,
    failure::{Effect, Failure, parse},
    node::Node,
};
use crate::{
    protocol::{Error, Expirations, Key},
    sync::Background,
    telemetry::events_lost,
};

const PARAMETER: &str = "notify-keyspace-events";
const BACKLOG: usize = 1 << 16;
const HEARTBEAT: Duration = Duration::from_millis(250);

/// A subscription to keyspace notifications, yet to be awaited. See [`Redis::notifications`].
#[must_use = "nothing is subscribed until this is awaited"]
pub struct Notifications {
    server: Arc<Server>,
    flags: String,
}

impl Redis {
    /// The full name of each key of the database that the server reclaims, whoever wrote it.
    ///
    /// This is best effort. A notification has no value, comes only when the server gets round to
    /// the key, and is lost while there is no connection, which the stream then reports with
    /// [`Error::EventsLost`]. For your own keys, use [`Kv::expirations`](crate::Kv::expirations).
    pub fn notifications(&self) -> Notifications {
        Notifications { server: Arc::clone(&self.0), flags: "Ex".into() }
    }
}

impl Notifications {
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
                Listener { server: Arc::downgrade(&self.server), flags: self.flags, sender };
            let lines = listener.connect().await?;
            let task = Background::default();
            task.start(listener.keep_connected(lines));
            Ok(Expirations::new(stream::unfold((receiver, task), |(mut receiver, task)| async {
                let item = match receiver.recv().await {
                    Ok(item) => item,
                    Err(RecvError::Lagged(count)) => Err(events_lost(Some(count))),
                    Err(RecvError::Closed) => return None,
                };
                Some((item, (receiver, task)))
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

async fn config<T: FromRedisValue>(node: &Node, words: impl ToRedisArgs) -> Result<T, Error> {
    match node.send(&("CONFIG", words), false).await {
        Err(failure @ Failure::Refused(_)) if !failure.is_passing() => {
            Err(Error::invalid_setting(format!(
                "the server refused CONFIG, or the flags: set {PARAMETER} to `Ex` there yourself, \
                 and pass `.flags(\"\")`"
            )))
        }
        answer => parse(answer, Effect::Repeatable),
    }
}

struct Listener {
    server: Weak<Server>,
    flags: String,
    sender: broadcast::Sender<Result<Key, Error>>,
}

/// A subscribed connection to each primary, by address.
type Lines = HashMap<String, MultiplexedConnection>;

impl Listener {
    async fn primaries(&self) -> Result<Vec<Arc<Node>>, Error> {
        self.server.upgrade().ok_or(Error::Closed)?.link.primaries().await
    }

    async fn connect(&self) -> Result<Lines, Error> {
        let nodes = self.primaries().await?;
        Ok(try_join_all(nodes.iter().map(|node| self.listen(node))).await?.into_iter().collect())
    }

    async fn listen(&self, node: &Node) -> Result<(String, MultiplexedConnection), Error> {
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
        let mut line = node
            .dialer
            .dial(on_push)
            .await
            .map_err(|error| Failure::NotSent(error).into_error(Effect::Repeatable))?;
        let channel = format!("__keyevent@{}__:expired", node.dialer.database());
        match line.subscribe(&channel).await {
            Ok(()) => Ok((node.dialer.address(), line)),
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

    async fn keep_connected(self, mut lines: Lines) {
        loop {
            while self.is_whole(&mut lines).await {
                sleep(HEARTBEAT).await;
            }
            lines.clear();
            let mut told = false;
            while lines.is_empty() {
                match self.connect().await {
                    Ok(connected) => lines = connected,
                    Err(Error::Closed) => return,
                    Err(error) => {
                        if !matches!(error, Error::Unavailable(_))
                            && !std::mem::replace(&mut told, true)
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

    /// Whether each primary has a line that answers.
    async fn is_whole(&self, lines: &mut Lines) -> bool {
        let Ok(nodes) = self.primaries().await else { return false };
        let ping = redis::cmd("PING");
        nodes.iter().all(|node| lines.contains_key(&node.dialer.address()))
            && try_join_all(lines.values_mut().map(|line| line.send_packed_command(&ping)))
                .await
                .is_ok()
    }
}
