//! The handshake. It runs once, however many requests wait for it, and again only after a failure.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, future::WeakShared};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{engine::Engine, layer::TtlLayer, sweeper::Sweeper};
use crate::{
    protocol::{BoxStore, Error, Hello, Kind, LogSettings, Op, OpKind, Response, Start, handshake},
    sync::catch_panic,
    telemetry,
};

/// A handshake that has had no answer for this long is left to those who wait for it, and the next
/// request starts another.
pub(super) const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);

type Attempt = BoxFuture<'static, Result<(), Error>>;

/// Makes the [`Parts`] of a service, once its store has said what it is.
pub(super) struct Startup {
    store: BoxStore,
    pub(super) layer: TtlLayer,
    parts: OnceLock<Arc<Parts>>,
    /// The handshake that is under way, and when it began. It ends if nobody waits for it.
    attempt: Mutex<Option<(WeakShared<Attempt>, Instant)>>,
}

/// The parts of a service that depend on its store's kind.
#[repr(align(128))]
pub(super) struct Parts {
    pub(super) engine: Arc<Engine>,
    pub(super) sweeper: Sweeper,
    /// Ends the background task's pause, which may be a long one from before events were on.
    pub(super) wake_background: Arc<Notify>,
    /// Whether events are on demand, and have not started yet.
    awaits_demand: AtomicBool,
}

impl Startup {
    pub(super) fn new(store: BoxStore, layer: TtlLayer) -> Self {
        Self { store, layer, parts: OnceLock::new(), attempt: Mutex::new(None) }
    }

    /// Waits for the handshake.
    pub(super) async fn finish(self: &Arc<Self>) -> Result<&Arc<Parts>, Error> {
        loop {
            if let Some(parts) = self.parts() {
                return Ok(parts);
            }
            let attempt = {
                let mut current = self.attempt.lock();
                let recent = current.as_ref().filter(|(_, at)| at.elapsed() < HANDSHAKE_PATIENCE);
                let running = recent.and_then(|(attempt, _)| attempt.upgrade());
                running.filter(|attempt| attempt.peek().is_none()).unwrap_or_else(|| {
                    let attempt = catch_panic(Arc::clone(self).shake_hands()).boxed().shared();
                    *current = attempt.downgrade().map(|attempt| (attempt, Instant::now()));
                    attempt
                })
            };
            attempt.await?;
        }
    }

    async fn shake_hands(self: Arc<Self>) -> Result<(), Error> {
        if self.parts().is_some() {
            return Ok(());
        }
        let (store, events) = (self.store.clone(), &self.layer.events);
        let hello = Hello { clock: Some(self.layer.clock.clone()) };
        let capabilities = handshake(store.clone(), hello).await?;
        let engine = Arc::new(Engine::new(store, self.layer.clone(), capabilities));
        telemetry::describe();
        if ignores_custom_clock(&engine) {
            warn_of_ignored_clock();
        }
        let parts = Parts {
            sweeper: Sweeper::new(Arc::clone(&engine)),
            engine,
            wake_background: Arc::default(),
            awaits_demand: AtomicBool::new(events.start == Start::OnDemand),
        };
        if events.start == Start::OnStartup {
            parts.start_events(events.settings().clone()).await?;
        } else if let Kind::Indexed { .. } = parts.engine.capabilities.kind {
            // The log may be on for another service, or for a group from before a restart.
            parts.engine.log.status().await?;
        }
        self.parts.get_or_init(|| Arc::new(parts));
        Ok(())
    }
}

fn ignores_custom_clock(engine: &Engine) -> bool {
    let store_has_custom_clock =
        engine.capabilities.clock.as_ref().is_some_and(|it| !it.is_system());
    !engine.layer.clock.is_system() && !engine.uses_layers_clock() && !store_has_custom_clock
}

fn warn_of_ignored_clock() {
    const WARNING: &str = "the store keeps its own time, so the clock given to `TtlLayer::clock` \
                           makes no entry expire: to move the time in a test, use `Memory` or `Disk`";
    // Most tests have no subscriber, and the output of a failed test is where its author looks.
    if cfg!(feature = "testing") && !tracing::event_enabled!(tracing::Level::WARN) {
        eprintln!("tower-ttl: {WARNING}");
    }
    tracing::warn!("{WARNING}");
}

impl Startup {
    /// `None` until the handshake is done.
    #[inline]
    pub(super) fn parts(&self) -> Option<&Arc<Parts>> {
        self.parts.get()
    }
}

impl Parts {
    #[inline]
    pub(super) fn awaits_demand(&self) -> bool {
        self.awaits_demand.load(Ordering::Relaxed)
    }

    pub(super) async fn start_events(&self, settings: LogSettings) -> Result<(), Error> {
        match self.engine.capabilities.kind {
            Kind::Plain | Kind::Indexed { .. } => self.engine.log.start(settings).await?,
            Kind::Native(ops) if ops.contains(OpKind::StartEvents) => {
                let start = Op::StartEvents(Box::new(settings));
                match self.engine.background_handle().call(start).await? {
                    Response::Done => {}
                    other => return Err(other.unexpected()),
                }
            }
            // The store has no events. A subscriber is told so.
            Kind::Native(_) => {}
        }
        self.awaits_demand.store(false, Ordering::Relaxed);
        Ok(())
    }
}
