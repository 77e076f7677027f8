use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use ahash::HashMap;
use parking_lot::Mutex;
use slab::Slab;
use tokio::sync::watch;

use super::{
    MemoryArchive,
    archive::{Archive, Trim},
    group::Group,
};
use crate::protocol::{Error, Events, Key, Report, Timestamp};

/// How far a log has come.
#[derive(Clone, Copy, Default)]
pub(crate) struct Head {
    /// The number that the next event will have.
    pub(crate) next: u64,
    pub(crate) closed: bool,
}

pub(crate) struct EventLog {
    pub(super) archive: Arc<dyn Archive>,
    pub(super) head: watch::Sender<Head>,
    /// Sets this log's event ids apart from those of other logs.
    pub(super) id: u64,
    on: AtomicBool,
    settings: Mutex<Events>,
    pub(super) readers: Mutex<Readers>,
}

#[derive(Default)]
pub(super) struct Readers {
    pub(super) groups: HashMap<Key, Group>,
    /// The next event of each subscriber that is in no group.
    pub(super) cursors: Slab<u64>,
}

impl EventLog {
    /// A log with groups is on from the start, so that they miss nothing whoever opens the store.
    pub(crate) fn new(
        archive: Arc<dyn Archive>,
        head: watch::Sender<Head>,
        id: u64,
        settings: Events,
        groups: HashMap<Key, Group>,
    ) -> Self {
        let on = AtomicBool::new(!groups.is_empty());
        let readers = Mutex::new(Readers { groups, cursors: Slab::new() });
        Self { archive, head, id, on, settings: Mutex::new(settings), readers }
    }

    pub(crate) fn in_memory(archive: Arc<MemoryArchive>) -> Self {
        let id = ahash::RandomState::new().hash_one(0);
        Self::new(archive, watch::Sender::default(), id, Events::off(), HashMap::default())
    }

    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.on.load(Ordering::Acquire)
    }

    pub(crate) fn settings(&self) -> Events {
        *self.settings.lock()
    }

    pub(crate) async fn start(&self, settings: Events) -> Result<(), Error> {
        self.archive.save_settings(settings).await?;
        *self.settings.lock() = settings;
        self.on.store(true, Ordering::Release);
        Ok(())
    }

    /// Adds an event to `archive`, which must be this log's.
    pub(crate) fn append(&self, archive: &MemoryArchive, report: Report) {
        let next = archive.append(report, self.settings().capacity);
        self.head.send_modify(|head| head.next = head.next.max(next));
    }

    /// Ends each subscription, once it has had what it can still read.
    pub(crate) fn close(&self) {
        self.head.send_modify(|head| head.closed = true);
    }

    pub(crate) async fn trim(&self, now: Timestamp) -> Result<(), Error> {
        let head = self.head.borrow().next;
        let trim = {
            let readers = self.readers.lock();
            let floors: Vec<_> =
                readers.groups.iter().map(|(name, group)| (name.clone(), group.floor())).collect();
            let cursors = readers.cursors.iter().map(|(_, &cursor)| cursor);
            let needed =
                floors.iter().map(|&(_, floor)| floor).chain(cursors).min().unwrap_or(head);
            Trim { now, settings: self.settings(), head, needed, floors }
        };
        self.archive.trim(trim).await
    }
}
