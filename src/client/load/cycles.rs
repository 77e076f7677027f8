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
    /// The flights whose loader is being polled. The loader of a batch has several flights.
    static LOADING: Vec<Id>;
}

static WAITS: Mutex<BTreeSet<Edge>> = Mutex::new(BTreeSet::new());

/// The waiting flight, the flight that it waits for, and an id that tells equal waits apart.
type Edge = (Id, Id, Id);

/// A number that is unique in this process. Each default is greater than all before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::client) struct Id(u64);

impl Default for Id {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Runs `loader`, so that the loads inside it count as waits of `flights`.
pub(super) async fn run_as<F: Future>(flights: Vec<Id>, loader: F) -> F::Output {
    LOADING.scope(flights, loader).await
}

/// The flights of the current loader, if there is one.
pub(super) fn current() -> Vec<Id> {
    LOADING.try_with(Vec::clone).unwrap_or_default()
}

pub(super) fn is_nested() -> bool {
    LOADING.try_with(|flights| !flights.is_empty()).unwrap_or(false)
}

/// A loader's wait for a flight. It ends when this is dropped.
pub(super) struct Wait(Vec<Edge>);

impl Wait {
    /// Records that the current loader, if there is one, waits for `flight`.
    pub(super) fn begin(flight: Id) -> Result<Option<Self>, Error> {
        let waiters = current();
        if waiters.is_empty() {
            return Ok(None);
        }
        let mut waits = WAITS.lock();
        let (mut unvisited, mut seen) = (vec![flight], HashSet::new());
        while let Some(next) = unvisited.pop() {
            if waiters.contains(&next) {
                return Err(Error::LoadCycle);
            }
            let edges = waits.range((next, Id(0), Id(0))..).take_while(|edge| edge.0 == next);
            unvisited.extend(edges.map(|edge| edge.1).filter(|&awaited| seen.insert(awaited)));
        }
        let edges = Vec::from_iter(waiters.into_iter().map(|it| (it, flight, Id::default())));
        waits.extend(&edges);
        Ok(Some(Self(edges)))
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        let mut waits = WAITS.lock();
        self.0.iter().for_each(|edge| _ = waits.remove(edge));
    }
}
