//! A service's handle on its event log, wherever that is.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use slab::Slab;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::memory::MemoryLog;
use crate::protocol::{
    BoxStore, Error, Expired, GroupInfo, Key, LogOp, LogReply, LogSettings, LogStatus, Logged,
    NewEvent, Op, Response, SharedClock, Timestamp, Value, send,
};

/// How often a reader looks for events that other services have logged, and for leases that have
/// ended. It is also the pause after an error.
pub(super) const POLL: Duration = Duration::from_millis(50);

pub(crate) struct EventLog {
    place: Place,
    pub(super) clock: SharedClock,
    /// The settings that this service was given. They win over those in the store.
    own_settings: RwLock<Option<LogSettings>>,
    stored_settings: RwLock<Option<LogSettings>>,
    on: AtomicBool,
    /// Changes when this service logs an event. It is `true` once the service is closed.
    closed: watch::Sender<bool>,
    /// The next event of each subscriber that is in no group. Trimming leaves those.
    pub(super) cursors: Mutex<Slab<u64>>,
}

enum Place {
    Memory(Mutex<MemoryLog>),
    /// `None` once the service is closed, so that no subscriber keeps the store open.
    Store(Mutex<Option<BoxStore>>),
}

impl EventLog {
    pub(crate) fn in_memory(clock: SharedClock) -> Self {
        Self::new(Place::Memory(Mutex::default()), clock)
    }

    pub(crate) fn in_store(store: BoxStore, clock: SharedClock) -> Self {
        Self::new(Place::Store(Mutex::new(Some(store))), clock)
    }

    fn new(place: Place, clock: SharedClock) -> Self {
        Self {
            place,
            clock,
            own_settings: RwLock::default(),
            stored_settings: RwLock::default(),
            on: AtomicBool::new(false),
            closed: watch::Sender::default(),
            cursors: Mutex::default(),
        }
    }

    pub(super) fn is_in_memory(&self) -> bool {
        matches!(self.place, Place::Memory(_))
    }

    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.on.load(Ordering::Acquire)
    }

    /// Whether an entry under `key` makes an event. A write must then find out what it replaces.
    #[inline]
    pub(crate) fn covers(&self, key: &Key) -> bool {
        self.is_on() && self.keeps_value_of(key).is_some()
    }

    /// Whether the event of `key` has its value. `None` if the key makes no event.
    fn keeps_value_of(&self, key: &Key) -> Option<bool> {
        let of = |settings: &LogSettings| settings.covers(key).then_some(settings.shadow_copies);
        match &*self.own_settings.read() {
            Some(own) => of(own),
            None => of(self.stored_settings.read().as_ref()?),
        }
    }

    /// Turns events on.
    pub(crate) async fn start(&self, settings: LogSettings) -> Result<(), Error> {
        self.call(LogOp::Configure(settings.clone())).await?;
        *self.own_settings.write() = Some(settings);
        self.on.store(true, Ordering::Release);
        Ok(())
    }

    /// Asks how the log stands. If another service has turned events on, this one now logs them too.
    pub(crate) async fn status(&self) -> Result<LogStatus, Error> {
        let LogReply::Status(status) = self.call(LogOp::Status).await? else {
            return Err(unexpected_reply());
        };
        if let Some(settings) = &status.settings {
            *self.stored_settings.write() = Some(settings.clone());
            self.on.store(true, Ordering::Release);
        }
        Ok(status)
    }

    /// The event of an entry that has expired, if it makes one.
    pub(crate) fn event_for(&self, key: &Key, deadline: Timestamp) -> Option<NewEvent> {
        let with_value = self.keeps_value_of(key)?;
        Some(NewEvent { key: key.clone(), deadline, with_value })
    }

    /// Logs an expired entry of a plain store. An indexed store does that in its commit.
    pub(crate) fn append(&self, key: &Key, deadline: Timestamp, payload: Option<&Value>) {
        if let (Place::Memory(log), true) = (&self.place, self.is_on())
            && let Some(event) = self.event_for(key, deadline)
        {
            let value = payload.filter(|_| event.with_value);
            let value = value.and_then(|value| value.clone().into_bytes().ok());
            log.lock().append(event.key, deadline, value, self.clock.now());
            self.wake_readers();
        }
    }

    pub(crate) fn wake_readers(&self) {
        self.closed.send_modify(|_| {});
    }

    /// On a clock that follows tokio's time, idle readers look too seldom to see a lease end.
    pub(super) fn wake_readers_after(self: &Arc<Self>, lease: Duration) {
        if self.clock.follows_tokio() {
            let log = Arc::downgrade(self);
            tokio::spawn(async move {
                sleep(lease).await;
                log.upgrade().iter().for_each(|log| log.wake_readers());
            });
        }
    }

    /// Ends each subscription, once it has had what it can still read.
    pub(crate) fn close(&self) {
        if let Place::Store(store) = &self.place {
            *store.lock() = None;
        }
        self.closed.send_replace(true);
    }

    pub(super) fn signal(&self) -> Signal {
        Signal {
            closed: self.closed.subscribe(),
            clock: self.clock.clone(),
            changed: Instant::now(),
        }
    }

    pub(super) async fn call(&self, op: LogOp) -> Result<LogReply, Error> {
        let store = match &self.place {
            Place::Memory(log) => return Ok(log.lock().answer(op)),
            Place::Store(store) => store.lock().clone().ok_or(Error::Closed)?,
        };
        match send(store, Op::Log(Box::new(op))).await? {
            Response::Log(reply) => Ok(*reply),
            other => Err(other.unexpected()),
        }
    }
}

/// Tells a reader when to look at the log again.
pub(super) struct Signal {
    closed: watch::Receiver<bool>,
    clock: SharedClock,
    /// When the log was last known to have changed.
    changed: Instant,
}

impl Signal {
    /// Call it before each look at the log, so that [`wait`](Self::wait) misses nothing.
    pub(super) fn is_closed(&mut self) -> bool {
        *self.closed.borrow_and_update()
    }

    pub(super) async fn wait(&mut self) {
        let pause = self.clock.idle_pause(POLL, self.changed.elapsed());
        if timeout(pause, self.closed.changed()).await.is_ok() {
            self.changed = Instant::now();
        }
    }
}

pub(super) fn groups_in(status: &LogStatus) -> Vec<GroupInfo> {
    let groups = status.groups.iter().filter_map(|group| {
        let unseen = status.next.saturating_sub(group.position.max(status.first));
        GroupInfo::from_group_key(&group.group, unseen + group.leases)
    });
    groups.collect()
}

pub(super) fn expired(log_id: u64, logged: Logged) -> Expired {
    let id = format!("{log_id:016x}-{}", logged.number);
    Expired::new(id, logged.key, logged.deadline, logged.value)
}

pub(super) fn unexpected_reply() -> Error {
    Error::store("the answer of its event log does not fit the request")
}

/// What a subscriber gets after a failed call: nothing more if the store is closed, nothing yet
/// during an outage, since the log waits through it, and else the error.
pub(super) async fn after_failure(error: Error) -> Option<Vec<Result<Expired, Error>>> {
    if matches!(error, Error::Closed) {
        return None;
    }
    sleep(POLL).await;
    Some(if matches!(error, Error::Unavailable(_)) { Vec::new() } else { vec![Err(error)] })
}
