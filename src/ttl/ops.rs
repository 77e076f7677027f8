//! The operations on one or two keys, built from get, set and delete under the key locks.
//!
//! Each write that follows a read is guarded, and starts over if another process got in between.

use std::sync::Arc;

use super::{
    read::Read,
    shared::Shared,
    steps::{ATTEMPTS, Found, Live, Steps},
};
use crate::{
    protocol::{
        Error, Extensions, Guard, Key, MovedFrom, Op, Request, Response, Staged, Store, Value,
    },
    sync::{Detached, Progress, detach},
    telemetry::Counter,
};

pub(super) fn run<S: Store>(
    shared: Arc<Shared<S>>,
    store: S,
    request: Request,
) -> Detached<Response> {
    let progress = Progress::default();
    detach(progress.clone(), async move {
        let Request { op, extensions } = request;
        let staged = shared.layer.stage(&extensions)?;
        let mut steps = Steps::new(&shared, store, extensions, progress);
        let mut answer = steps.apply(&op, staged).await;
        if shared.capabilities().bounded && matches!(answer, Err(Error::Full)) {
            // Expired entries must not take up room.
            Box::pin(shared.sweep_now()).await.map_err(|_| Error::Full)?;
            answer = steps.apply(&op, staged).await;
        }
        steps.forget_evicted().await;
        answer
    })
}

/// A read that has to renew or reclaim its value.
pub(super) fn read<S: Store>(
    shared: Arc<Shared<S>>,
    key: Key,
    read: Read,
    extensions: Extensions,
) -> Detached<Response> {
    let progress = Progress::default();
    detach(progress.clone(), async move {
        let mut steps = Steps::new(&shared, shared.store(), extensions, progress);
        let answer = steps.read(&key, read).await;
        steps.forget_evicted().await;
        answer
    })
}

impl<S: Store> Steps<'_, S> {
    async fn apply(&mut self, op: &Op, staged: Staged) -> Result<Response, Error> {
        let committed = match op {
            Op::Set { key, value, guard } => self.set(key, Some(value), guard, staged).await?,
            Op::Expire { key, guard } => self.set(key, None, guard, staged).await?,
            Op::Delete { key, guard } => self.take(key, guard, false).await?.is_some(),
            Op::Take { key } => {
                return self.take(key, &Guard::Always, true).await.map(Response::found);
            }
            Op::Copy { from, to } => self.copy(from, to, false).await?,
            Op::Move { from, to } => self.copy(from, to, true).await?,
            _ => return Ok(Response::Unsupported),
        };
        Ok(Response::written(committed))
    }

    async fn read(&mut self, key: &Key, read: Read) -> Result<Response, Error> {
        let _lock = self.lock(key).await?;
        for _ in 0..ATTEMPTS {
            let Live { payload, lifespan, unchanged } = match self.find(key).await? {
                Found::Live(live) => live,
                Found::Missing => return Ok(Response::Missing),
                Found::Damaged(error) => return Err(error),
                Found::Reclaimed(_) | Found::Lapsed(_) => {
                    Counter::ExpiredReads.add(1);
                    return Ok(Response::Missing);
                }
            };
            let now = self.shared.layer.time.now();
            if lifespan.is_over(now) {
                continue;
            }
            let Some(renewed) = self.shared.renewal(read, lifespan, now) else {
                return Ok(read.answer(payload, lifespan, now));
            };
            match self.put(key, payload.clone(), renewed, unchanged).await {
                Ok(true) => return Ok(read.answer(payload, renewed, now)),
                Ok(false) => {}
                Err(error) => {
                    tracing::warn!(%error, "a value was read, but its idle deadline was not renewed");
                    return Ok(read.answer(payload, lifespan, now));
                }
            }
        }
        Err(Error::Busy)
    }

    /// Stores `value` with the staged expiry. With no `value`, the live one takes that expiry.
    async fn set(
        &mut self,
        key: &Key,
        value: Option<&Value>,
        guard: &Guard,
        staged: Staged,
    ) -> Result<bool, Error> {
        let _lock = self.lock(key).await?;
        for _ in 0..ATTEMPTS {
            let (live, as_found) = match value {
                Some(_) if self.shared.is_blind(guard, staged) => (None, Guard::Always),
                Some(_) if guard.is_always() => self.find(key).await?.replaceable()?,
                _ => self.find(key).await?.guarded()?,
            };
            let Some(payload) = value.or(live.as_ref().map(|live| &live.payload)).cloned() else {
                return Ok(false);
            };
            if !holds(guard, live.as_ref()).await? {
                return Ok(false);
            }
            // A relative TTL counts from the write, not from the wait for it.
            self.ready().await?;
            let now = self.shared.layer.time.now();
            let live = live.map(|live| live.lifespan);
            let done = match staged.lifespan(now, live) {
                lifespan if !lifespan.is_over(now) => {
                    self.put(key, payload, lifespan, as_found).await?
                }
                // What was found has expired since, and has yet to make its event.
                _ if live.is_some_and(|live| live.is_over(now)) => false,
                _ => self.discard(key, as_found).await?,
            };
            if done {
                return Ok(true);
            }
        }
        Err(Error::Busy)
    }

    /// Removes the live value and gives it. A stream that is `wanted` is read before it goes.
    async fn take(
        &mut self,
        key: &Key,
        guard: &Guard,
        wanted: bool,
    ) -> Result<Option<Value>, Error> {
        let _lock = self.lock(key).await?;
        for _ in 0..ATTEMPTS {
            let found = self.find(key).await?;
            if matches!(found, Found::Damaged(_)) && guard.is_always() && !wanted {
                return Ok(self.remove(key, Guard::Always).await?.then(|| Value::from("")));
            }
            let Some(live) = found.live()? else {
                self.record(key, None);
                return Ok(None);
            };
            if !holds(guard, Some(&live)).await? {
                return Ok(None);
            }
            let payload = if wanted { live.payload.read().await?.into() } else { live.payload };
            if self.remove(key, live.unchanged).await? {
                return Ok(Some(payload));
            }
        }
        Err(Error::Busy)
    }

    async fn copy(&mut self, from: &Key, to: &Key, remove_source: bool) -> Result<bool, Error> {
        let locks = &self.shared.ledger.locks;
        self.release_readiness();
        let _locks = locks.lock_both(locks.hash(from), locks.hash(to)).await?;
        let Some(source) = self.find(from).await?.live()? else {
            return Ok(false);
        };
        if from == to {
            return Ok(true);
        }
        let moved = (remove_source && self.shared.capabilities().durable)
            .then(|| MovedFrom::new(from.clone(), source.unchanged.clone()));
        if let Some(moved) = &moved {
            self.extensions.insert(moved.clone());
        }
        self.overwrite(to, &source).await?;
        if remove_source && !moved.is_some_and(|moved| moved.is_handled()) {
            self.remove(from, source.unchanged).await?;
        }
        Ok(true)
    }

    async fn overwrite(&mut self, key: &Key, with: &Live) -> Result<(), Error> {
        for _ in 0..ATTEMPTS {
            let guard = match self.shared.reporter.active() {
                Some(_) => self.find(key).await?.replaceable()?.1,
                None => Guard::Always,
            };
            if self.put(key, with.payload.clone(), with.lifespan, guard).await? {
                return Ok(());
            }
        }
        Err(Error::Busy)
    }
}

/// Whether the caller's `guard` holds for the live value.
async fn holds(guard: &Guard, live: Option<&Live>) -> Result<bool, Error> {
    let payload = live.map(|live| &live.payload);
    match (guard, payload) {
        (Guard::Equals(expected), Some(stream)) if stream.is_stream() && !expected.is_stream() => {
            Ok(stream.size() == expected.size()
                && **expected == stream.clone().read().await?.into())
        }
        _ => Ok(guard.allows(payload)),
    }
}
