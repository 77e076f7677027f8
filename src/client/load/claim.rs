//! The right to load one key, among all the instances on a store.
//!
//! A load claims its key's record, and stores its value only if that record is still its own. So
//! whoever removes the record overrules the load.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::{
    sync::{Mutex, oneshot},
    time::timeout,
};

use super::record::{Phase, Record, Stale, digest};
use crate::{
    client::Kv,
    protocol::{Error, Guard, Key, Labels, Op, Request, Response, Timestamp, Value},
    sync::{Progress, detach},
    time::millis,
};

/// Another instance takes over a load whose claim has not been renewed for this long.
const HOLD: Duration = Duration::from_secs(5);
const RENEW_EVERY: Duration = Duration::from_secs(1);
/// How long a record outlives its load. A delete looks for it while it removes the value, and must
/// still find it if the load stored its value in between.
const LINGER: Duration = Duration::from_secs(10);
/// After a failure, a source is not asked again for this long while there is a stale value.
const REST: Duration = Duration::from_secs(1);

/// A record as it was read.
pub(super) struct Seen {
    bytes: Bytes,
    /// `None` if the bytes are no record.
    record: Option<Record>,
    now: Timestamp,
}

impl Seen {
    pub(super) async fn read(kv: &Kv, record_key: &Key) -> Result<Option<Self>, Error> {
        let load = Op::Load { key: record_key.clone(), renew: false };
        let Some((value, remaining)) = kv.send_internal(load.into()).await?.into_entry()? else {
            return Ok(None);
        };
        let bytes = value.read().await?;
        Ok(Some(Self { record: Record::decode(bytes.clone()), bytes, now: remaining.seen_at() }))
    }

    pub(super) fn phase(&self) -> Phase {
        let current = self.record.as_ref().filter(|record| self.now < record.phase_ends);
        current.map_or(Phase::Idle, |record| record.phase)
    }

    /// The last loaded value, if it is less than `grace` past its deadline.
    pub(super) fn stale_value(&self, grace: Duration) -> Option<&Bytes> {
        let stale = self.stale().filter(|stale| self.now < stale.deadline.plus(millis(grace)))?;
        Some(&stale.value)
    }

    fn stale(&self) -> Option<&Stale> {
        self.record.as_ref()?.stale.as_ref().filter(|stale| self.now < stale.kept_until)
    }
}

/// A claim on a key's record. A task renews the claim, so the caller need not be polled. Dropping
/// the claim releases it.
pub(super) struct Claim {
    writer: Arc<Mutex<Writer>>,
    _held: oneshot::Sender<Infallible>,
}

impl Claim {
    /// Replaces the record that was `seen`. Gives `None` if the record has changed since.
    pub(super) async fn take(
        kv: &Kv,
        record_key: &Key,
        labels: Labels,
        seen: Option<&Seen>,
    ) -> Result<Option<Self>, Error> {
        let mut writer = Writer {
            kv: kv.clone(),
            key: record_key.clone(),
            labels,
            load_id: fastrand::u64(..),
            guard: seen.map_or(Guard::Absent, |seen| Guard::equals(seen.bytes.clone())),
            stored: seen.and_then(|seen| seen.record.as_ref()).map_or(0, |record| record.stored),
            stale: seen.and_then(Seen::stale).cloned(),
            is_loading: false,
        };
        // The layer's cap applies to the record too.
        let cap = kv.capabilities().await?.max_ttl.unwrap_or(HOLD);
        let pause = RENEW_EVERY.min(cap / 3).max(Duration::from_millis(1));
        // Detached, so that a claim whose caller has gone is given up at once.
        detach(Progress::committed(), async move {
            if !writer.write(Phase::Loading).await? {
                return Ok(None);
            }
            let (writer, (held, dropped)) = (Arc::new(Mutex::new(writer)), oneshot::channel());
            drop(detach(Progress::committed(), renew(Arc::clone(&writer), pause, dropped)));
            Ok(Some(Self { writer, _held: held }))
        })
        .await
    }

    /// Sends `set`, unless the load was overruled, and gives whether the value was stored.
    pub(super) async fn store(&self, set: &Request) -> Result<bool, Error> {
        let mut writer = self.writer.lock().await;
        // A newer value is being stored, so the stale value must not be served again.
        writer.stale = None;
        writer.stored = set.op.describe().value.and_then(Value::payload).map_or(0, |it| digest(it));
        let (end, bytes) = writer.request(Phase::Idle, Timestamp::EPOCH);
        let both = Op::Atomic(set.try_clone().into_iter().chain([end]).collect());
        match writer.kv.send_internal(both.into()).await.and_then(Response::into_committed) {
            Ok(true) => (writer.guard, writer.is_loading) = (Guard::equals(bytes), false),
            Err(Error::Unsupported { .. }) => return writer.store_in_steps(set).await,
            refused_or_failed => return refused_or_failed,
        }
        Ok(true)
    }

    /// Keeps `value`, which has just been stored under `key`, for `grace` past its deadline.
    pub(super) async fn keep(&self, key: &Key, value: Bytes, grace: Duration) -> Result<(), Error> {
        let mut writer = self.writer.lock().await;
        let remaining = writer.kv.remaining(key).await?;
        if let Some(remaining) = remaining.filter(|remaining| remaining.left().is_some()) {
            let deadline = remaining.lifespan().deadline();
            writer.stale =
                Some(Stale { deadline, kept_until: deadline.plus(millis(grace)), value });
            writer.write_at(Phase::Idle, remaining.seen_at()).await?;
        }
        Ok(())
    }

    /// Ends a load that failed, and gives whether nothing has overruled it.
    pub(super) async fn fail(&self) -> Result<bool, Error> {
        self.writer.lock().await.write(Phase::Failed).await
    }

    /// Ends a load whose source has no value, and gives whether nothing has overruled it.
    pub(super) async fn end_without_value(&self) -> Result<bool, Error> {
        let mut writer = self.writer.lock().await;
        writer.stale = None;
        writer.write(Phase::Idle).await
    }
}

async fn renew(
    writer: Arc<Mutex<Writer>>,
    pause: Duration,
    mut dropped: oneshot::Receiver<Infallible>,
) -> Result<(), Error> {
    loop {
        let is_held = timeout(pause, &mut dropped).await.is_err();
        let mut writer = writer.lock().await;
        if !writer.is_loading {
            return Ok(());
        }
        if !is_held {
            return writer.write(Phase::Idle).await.map(drop);
        }
        if let Err(error) = writer.write(Phase::Loading).await {
            tracing::debug!(%error, "a load could not renew its claim");
        }
    }
}

/// Writes one load's record, each time only over the one that it wrote before.
struct Writer {
    kv: Kv,
    key: Key,
    /// The load's tags, by which `delete_tagged` finds the record.
    labels: Labels,
    load_id: u64,
    guard: Guard,
    stored: u64,
    stale: Option<Stale>,
    is_loading: bool,
}

impl Writer {
    /// Only a record with a stale value needs the time. Any other record expires when its phase
    /// ends.
    fn request(&self, phase: Phase, now: Timestamp) -> (Request, Bytes) {
        let lasts = if phase == Phase::Loading { HOLD } else { REST };
        let (phase, phase_ends, ttl) = match &self.stale {
            Some(stale) => {
                let left = Duration::from_millis(stale.kept_until.since(now));
                (phase, now.plus(millis(lasts)), left.max(LINGER))
            }
            None if phase == Phase::Loading => (phase, Timestamp::NEVER, HOLD),
            None => (Phase::Idle, Timestamp::NEVER, LINGER),
        };
        let stale = self.stale.clone().filter(|stale| now < stale.kept_until);
        let bytes = Record { phase, phase_ends, load_id: self.load_id, stored: self.stored, stale }
            .encode();
        let (key, guard) = (self.key.clone(), self.guard.clone());
        let mut set = Request::from(Op::Set { key, value: bytes.clone().into(), guard }).ttl(ttl);
        if self.stale.is_some() || phase == Phase::Loading {
            set.extensions.set_labels(self.labels.clone());
        }
        (set, bytes)
    }

    async fn write(&mut self, phase: Phase) -> Result<bool, Error> {
        let mut now = Timestamp::EPOCH;
        if self.stale.is_some() {
            now = self.kv.remaining(&self.key).await?.map_or(now, |left| left.seen_at());
        }
        self.write_at(phase, now).await
    }

    async fn write_at(&mut self, phase: Phase, now: Timestamp) -> Result<bool, Error> {
        let (set, bytes) = self.request(phase, now);
        let is_ours = self.kv.send_internal(set).await?.into_committed()?;
        if is_ours {
            self.guard = Guard::equals(bytes);
        }
        self.is_loading = is_ours && phase == Phase::Loading;
        Ok(is_ours)
    }

    /// Writes the value and the record one after the other, on a store that refuses the `atomic`.
    /// If the load is overruled in between, the value is deleted again, and can be read until then.
    async fn store_in_steps(&mut self, set: &Request) -> Result<bool, Error> {
        let (Some(attempt), Op::Set { key, value, .. }) = (set.try_clone(), &set.op) else {
            return Ok(false);
        };
        if !self.write(Phase::Loading).await?
            || !self.kv.send_internal(attempt).await?.into_committed()?
        {
            return Ok(false);
        }
        let ended = self.write(Phase::Idle).await;
        if !matches!(ended, Ok(true)) {
            let undo = Op::Delete { key: key.clone(), guard: Guard::equals(value.clone()) };
            self.kv.send_internal(undo.into()).await?;
        }
        ended
    }
}
