//! Finds loaders that wait for themselves, directly or through other keys.
//!
//! The graph is global, since a cycle may pass through several stores. Only a load that misses
//! inside a loader touches it.

use std::{
    collections::{BTreeSet, HashSet},
    sync::atomic::{AtomicU64, Ordering},
};

use parking_lot::Mutex;

use crate::protocol::Error;

tokio::task_local! {
    /// The flight whose loader is being polled.
    static LOADING: Id;
}

static WAITS: Mutex<BTreeSet<Edge>> = Mutex::new(BTreeSet::new());

/// The waiting flight, the flight that it waits for, and an id that tells equal waits apart.
type Edge = (Id, Id, Id);

/// A number that is unique in this process. Each default is a new one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Id(u64);

impl Default for Id {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Runs `loader`, so that the loads inside it count as waits of `flight`.
pub(super) async fn run_as<F: Future>(flight: Id, loader: F) -> F::Output {
    LOADING.scope(flight, loader).await
}

/// A loader's wait for a flight. It ends when this is dropped.
pub(super) struct Wait(Edge);

impl Wait {
    /// Records that the current loader, if there is one, waits for `flight`.
    pub(super) fn begin(flight: Id) -> Result<Option<Self>, Error> {
        let Ok(waiter) = LOADING.try_with(|id| *id) else { return Ok(None) };
        let mut waits = WAITS.lock();
        let (mut unvisited, mut seen) = (vec![flight], HashSet::new());
        while let Some(next) = unvisited.pop() {
            if next == waiter {
                return Err(Error::LoadCycle);
            }
            let edges = waits.range((next, Id(0), Id(0))..).take_while(|edge| edge.0 == next);
            unvisited.extend(edges.map(|edge| edge.1).filter(|&awaited| seen.insert(awaited)));
        }
        let edge = (waiter, flight, Id::default());
        waits.insert(edge);
        Ok(Some(Self(edge)))
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        WAITS.lock().remove(&self.0);
    }
}
