//! Turning events on, and reporting an entry that has expired.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use super::{TtlService, shared::Shared};
use crate::{
    events::{EventLog, MemoryArchive},
    protocol::{
        Capabilities, Error, Events, Key, Lapse, Lifespan, Op, Report, Request, Response, Start,
        Store, Subscription, Value, send,
    },
    sync::{Detached, Progress, detach},
};

/// A service's side of the events.
pub(super) struct Reporter {
    /// The store's log if it has one, or else one in memory, with its archive.
    log: OnceLock<(Arc<EventLog>, Option<Arc<MemoryArchive>>)>,
    awaits_demand: AtomicBool,
}

impl Reporter {
    pub(super) fn new(settings: Events) -> Self {
        Self {
            log: OnceLock::new(),
            awaits_demand: AtomicBool::new(settings.start == Start::OnDemand),
        }
    }

    pub(super) fn attach(&self, store: &Capabilities) -> &Arc<EventLog> {
        let (log, _) = self.log.get_or_init(|| {
            match store.event_log.clone().and_then(|log| log.downcast().ok()) {
                Some(log) => (log, None),
                None => {
                    let archive = Arc::default();
                    (Arc::new(EventLog::in_memory(Arc::clone(&archive))), Some(archive))
                }
            }
        });
        log
    }

    #[inline]
    pub(super) fn awaits_demand(&self) -> bool {
        self.awaits_demand.load(Ordering::Relaxed)
    }

    /// The log, if events are on. A write must then find out what it replaces.
    #[inline]
    pub(super) fn active(&self) -> Option<&EventLog> {
        self.log.get().map(|(log, _)| &**log).filter(|log| log.is_on())
    }

    /// The event of a value that has expired, if events are on.
    pub(super) fn lapse(&self, key: &Key, payload: Value, lifespan: Lifespan) -> Option<Lapse> {
        let shadow_copies = self.active()?.settings().shadow_copies;
        let value = payload.into_bytes().ok().filter(|_| shadow_copies);
        Some(Lapse { key: key.clone(), deadline: lifespan.deadline(), value })
    }

    /// Logs an event, unless the store does that as it removes the entry.
    pub(super) fn report(&self, report: Report) {
        if let Some((log, Some(archive))) = self.log.get() {
            log.append(archive, report);
        }
    }

    pub(super) fn close(&self) {
        if let Some((log, Some(_))) = self.log.get() {
            log.close();
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.close();
    }
}

impl<S: Store> Shared<S> {
    pub(super) async fn start_events(
        &self,
        store: &Capabilities,
        settings: Events,
    ) -> Result<(), Error> {
        if store.expiry {
            let mut start = Request::from(Op::StartEvents(settings));
            start.extensions.bind(store);
            match send(self.store(), start).await? {
                Response::Done => {}
                other => return Err(other.unexpected()),
            }
        } else {
            self.reporter.attach(store).start(settings).await?;
        }
        self.reporter.awaits_demand.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Whether `request` is the one that starts events which are on demand.
    #[inline]
    pub(super) fn demands_events(&self, request: &Request) -> bool {
        self.reporter.awaits_demand()
            && match request.op {
                Op::Set { .. } | Op::Expire { .. } => {
                    self.layer.stage(&request.extensions).is_ok_and(|staged| staged.may_end())
                }
                Op::Subscribe(_) => true,
                _ => false,
            }
    }

    pub(super) async fn subscribe(&self, subscription: Subscription) -> Result<Response, Error> {
        if !subscription.allowed && self.layer.events.start == Start::Never {
            return Err(Error::EventsOff);
        }
        let (log, time) =
            (Arc::clone(self.reporter.attach(self.capabilities())), self.layer.time.clone());
        let events = log.subscribe(subscription, move || time.now()).await?;
        self.sweeper.wake();
        Ok(Response::Events(events))
    }
}

impl<S: Store> TtlService<S> {
    #[cold]
    pub(super) fn start_events_first(&mut self, request: Request) -> Detached<Response> {
        drop(self.take_inner());
        let service = self.clone();
        detach(Progress::default(), async move {
            let shared = Arc::clone(&service.shared);
            shared.start_events(shared.capabilities(), shared.layer.events).await?;
            send(service, request).await
        })
    }
}
