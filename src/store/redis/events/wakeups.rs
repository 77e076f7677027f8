//! Tells a sleeping poller that an entry has been written which is due before it would wake.
//!
//! The script of such a write touches its bucket's wake key, and client tracking reports that.
//! Unlike a published message, this needs no right of the writer.

use std::{
    collections::HashMap,
    mem,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use redis::{PushInfo, PushKind, Value};
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    protocol::Error,
    store::redis::{
        commands::Commands,
        transport::{Connection, Node},
    },
};

/// How often the router is asked for the primaries, which takes no command.
const FOLLOW: Duration = Duration::from_millis(100);
/// How many heartbeats pass before a server that refuses tracking is asked again.
const HEARTBEATS_AFTER_REFUSAL: u32 = 60;

/// A receiver and its task, which ends when this is dropped.
type RunningReceiver = (Arc<Receiver>, JoinSet<()>);

pub(super) struct Wakeups {
    /// One for each bucket.
    signals: Arc<[Notify]>,
    /// By the address of their primary.
    receivers: Mutex<HashMap<String, RunningReceiver>>,
}

impl Wakeups {
    pub(super) fn new(buckets: usize) -> Self {
        Self { signals: (0..buckets).map(|_| Notify::new()).collect(), receivers: Mutex::default() }
    }

    /// Whether the wake-ups of `node` arrive. Once they stop, every bucket is woken.
    pub(super) fn come_from(&self, node: &Node) -> bool {
        let receivers = self.receivers.lock();
        let receiver = receivers.get(&node.config.address());
        receiver.is_some_and(|(receiver, _)| receiver.is_connected.load(Ordering::SeqCst))
    }

    /// Waits for a wake-up of `bucket`. One that came since the last wait counts.
    pub(super) async fn wait(&self, bucket: usize) {
        self.signals[bucket].notified().await;
    }

    /// Keeps a receiver for each primary, until the store is dropped.
    pub(super) async fn follow_primaries(&self, commands: Weak<Commands>, heartbeat: Duration) {
        while let Some(commands) = commands.upgrade() {
            self.adopt_primaries(&commands, heartbeat);
            drop(commands);
            sleep(FOLLOW).await;
        }
    }

    fn adopt_primaries(&self, commands: &Arc<Commands>, heartbeat: Duration) {
        let mut receivers = self.receivers.lock();
        let mut earlier = mem::take(&mut *receivers);
        let mut has_changed = false;
        for bucket in commands.one_bucket_per_primary() {
            let node = commands.router.node(bucket);
            let address = node.config.address();
            let receiver = earlier.remove(&address).unwrap_or_else(|| {
                has_changed = true;
                let receiver = Arc::new(Receiver {
                    commands: Arc::downgrade(commands),
                    signals: Arc::clone(&self.signals),
                    is_connected: AtomicBool::new(false),
                });
                let mut task = JoinSet::new();
                task.spawn(Arc::clone(&receiver).keep_connected(node, heartbeat));
                (receiver, task)
            });
            receivers.insert(address, receiver);
        }
        if has_changed || !earlier.is_empty() {
            self.signals.iter().for_each(Notify::notify_one);
        }
    }
}

/// Receives the wake-ups of one primary.
struct Receiver {
    commands: Weak<Commands>,
    signals: Arc<[Notify]>,
    is_connected: AtomicBool,
}

impl Receiver {
    async fn keep_connected(self: Arc<Self>, node: Arc<Node>, heartbeat: Duration) {
        let mut refused_before = false;
        while let Some(prefix) = self.commands.upgrade().map(|it| it.layout.wake_prefix()) {
            let (receiver, closed) = (Arc::clone(&self), Arc::new(Notify::new()));
            let on_close = Arc::clone(&closed);
            let on_push = move |push: PushInfo| match push.kind {
                PushKind::Disconnection => on_close.notify_one(),
                _ => receiver.on_push(&push),
            };
            let pause = match node.config.connect_tracking(&prefix, on_push).await {
                Ok(connection) => {
                    self.set_connected(true);
                    until_lost(connection, &closed, heartbeat).await;
                    self.set_connected(false);
                    FOLLOW
                }
                Err(Error::Unsupported { .. }) => {
                    if !mem::replace(&mut refused_before, true) {
                        tracing::warn!(
                            "Redis refuses CLIENT TRACKING, so expiry events need steady polling: \
                             `RedisBuilder::poll_interval` sets its pace"
                        );
                    }
                    heartbeat * HEARTBEATS_AFTER_REFUSAL
                }
                Err(error) => {
                    tracing::debug!(%error, "cannot connect to Redis for wake-ups");
                    heartbeat
                }
            };
            sleep(pause).await;
        }
    }

    fn set_connected(&self, is_connected: bool) {
        self.is_connected.store(is_connected, Ordering::SeqCst);
        self.signals.iter().for_each(Notify::notify_one);
    }

    fn on_push(&self, push: &PushInfo) {
        let Some(commands) = self.commands.upgrade() else { return };
        // A push with no names stands for a flush.
        let Some(Value::Array(names)) = push.data.first() else {
            return self.signals.iter().for_each(Notify::notify_one);
        };
        for name in names {
            if let Value::BulkString(name) = name
                && let Some(bucket) = commands.layout.bucket_of_wake_key(name)
            {
                self.signals[bucket].notify_one();
            }
        }
    }
}

async fn until_lost(mut connection: Connection, closed: &Notify, heartbeat: Duration) {
    while timeout(heartbeat, closed.notified()).await.is_err()
        && connection.send_packed_command(&redis::cmd("PING")).await.is_ok()
    {}
}
