//! The operations on one or two keys. A plain get or set is one native command; the rest are scripts.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Instant, SystemTime},
};

use bytes::Bytes;
use redis::Cmd;

use super::{
    Server,
    link::{Effect, parse},
    script::{self, Invocation, Reply, Script, Status},
    streams::WHOLE_STREAM,
};
use crate::protocol::{
    Error, Expiry, Extensions, Guard, Key, Lifespan, Limit, MAX_VALUE_LEN, Remaining, Staged,
    Terms, Timestamp, Value,
};

/// What recent replies suggest about which way to send the next command.
pub(super) struct Hints {
    start: Instant,
    /// Until when, in milliseconds from `start`, the prefix is taken to have events off.
    events_off_until: AtomicU64,
    /// Whether the last value read was idle. A plain `GET` of such a value is a wasted round trip.
    idle_values: AtomicBool,
}

impl Hints {
    /// For how long a plain `SET` is trusted. Then one write goes by script, and finds out again.
    pub(super) const TRUST_MILLIS: u64 = 1000;

    pub(super) fn new() -> Self {
        Self {
            start: Instant::now(),
            events_off_until: AtomicU64::new(0),
            idle_values: AtomicBool::new(false),
        }
    }

    fn elapsed(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }

    pub(super) fn note_events(&self, on: bool) {
        let until = if on { 0 } else { self.elapsed() + Self::TRUST_MILLIS };
        self.events_off_until.store(until, Ordering::Relaxed);
    }

    fn events_are_off(&self) -> bool {
        self.elapsed() < self.events_off_until.load(Ordering::Relaxed)
    }
}

/// A staged expiry, as `staged` in `change.lua` reads it.
#[derive(Clone, Copy)]
pub(super) struct Life {
    first_deadline: Timestamp,
    staged: Staged,
}

impl Life {
    fn of(extensions: &Extensions) -> Result<Self, Error> {
        let staged = match extensions.staged() {
            Some(staged) => staged,
            None => Staged::new(extensions.expiry()?, Expiry::Never, Terms::NEVER),
        };
        Ok(Self { first_deadline: Timestamp::NEVER, staged })
    }

    pub(super) fn exactly(lifespan: Lifespan) -> Self {
        let idle = if lifespan.is_idle() { lifespan.idle } else { Terms::UNBOUNDED };
        let fresh = Terms { until: lifespan.cap, idle, ..Terms::NEVER };
        Self { first_deadline: lifespan.deadline(), staged: Staged { fresh, kept: None } }
    }

    fn args(self) -> Vec<u64> {
        let terms = [self.staged.fresh].into_iter().chain(self.staged.kept);
        let numbers = terms.flat_map(|terms| [terms.after, terms.until.as_millis(), terms.idle]);
        let all = [self.first_deadline.as_millis()].into_iter().chain(numbers);
        // Lua's numbers are exact only up to 2^53.
        all.map(|millis| millis.min(Timestamp::NEVER.as_millis())).collect()
    }

    /// The option of a plain `SET` that says the same, if there is one.
    fn native(self) -> Option<Option<(&'static str, u64)>> {
        const CENTURY: u64 = 100 * 365 * 86_400_000;
        let Staged { fresh: Terms { after, until, idle: Terms::UNBOUNDED }, kept: None } =
            self.staged
        else {
            return None;
        };
        match (after, until) {
            (Terms::UNBOUNDED, Timestamp::NEVER) => Some(None),
            (1..CENTURY, Timestamp::NEVER) => Some(Some(("PX", after))),
            // The server keeps a write whose deadline is this very millisecond. The script does not.
            (Terms::UNBOUNDED, _) if until > Timestamp::from(SystemTime::now()).plus(1000) => {
                Some(Some(("PXAT", until.as_millis())))
            }
            _ => None,
        }
    }
}

/// The option of a plain `SET` that checks `guard`, if there is one. The server would take another
/// program's expired envelope for a live value, so this is only for keys that cannot hold one.
fn native_condition(guard: &Guard, extensions: &Extensions) -> Option<Option<&'static str>> {
    match guard {
        Guard::Always => Some(None),
        Guard::Absent if extensions.private_key => Some(Some("NX")),
        Guard::Present if extensions.private_key => Some(Some("XX")),
        _ => None,
    }
}

pub(super) fn guard_args(guard: &Guard) -> Result<(&'static str, Bytes), Error> {
    Ok(match guard {
        Guard::Always => ("always", Bytes::new()),
        Guard::Absent => ("absent", Bytes::new()),
        Guard::Present => ("present", Bytes::new()),
        Guard::Equals(value) => match value.stream_id() {
            Some(id) => ("stream", format!("{id:032x}").into()),
            None => ("equals", Value::clone(value).into_bytes()?),
        },
    })
}

impl Server {
    pub(super) async fn get(self: Arc<Self>, key: Key) -> Result<Option<Value>, Error> {
        if !self.hints.idle_values.load(Ordering::Relaxed) {
            let bucket = self.layout.bucket(&key);
            let mut get = Cmd::with_capacity(2, 3 + self.layout.lead(bucket) + key.len());
            get.arg("GET").arg(self.layout.value_key(bucket, &key));
            match self.link.send(bucket, &get, Effect::Repeatable).await {
                Err(failure) if failure.code() == Some("WRONGTYPE") => {}
                reply => match parse::<Option<Bytes>>(reply, Effect::Repeatable)? {
                    Some(bytes) if Value::is_envelope(&bytes) => {}
                    found => return Ok(found.map(Value::from)),
                },
            }
        }
        let Some((value, remaining)) = Box::pin(self.load(&key, true)).await? else {
            return Ok(None);
        };
        self.hints.idle_values.store(remaining.lifespan().is_idle(), Ordering::Relaxed);
        Ok(Some(value))
    }

    pub(super) async fn set(
        self: Arc<Self>,
        key: Key,
        value: Value,
        guard: Guard,
        extensions: Extensions,
    ) -> Result<bool, Error> {
        let life = Life::of(&extensions)?;
        if let Some(expiry) = life.native()
            && let Some(condition) = native_condition(&guard, &extensions)
            && self.hints.events_are_off()
            && let Some(bytes) =
                value.clone().into_bytes().ok().filter(|bytes| !Value::is_envelope(bytes))
        {
            let bucket = self.layout.bucket(&key);
            let mut set =
                Cmd::with_capacity(6, 32 + self.layout.lead(bucket) + key.len() + bytes.len());
            set.arg("SET")
                .arg(self.layout.value_key(bucket, &key))
                .arg(&bytes[..])
                .arg(expiry)
                .arg(condition);
            return self.link.query(bucket, &set, Effect::Write).await;
        }
        Box::pin(self.store(&key, value, &guard, life)).await
    }

    pub(super) async fn store(
        self: &Arc<Self>,
        key: &Key,
        value: Value,
        guard: &Guard,
        life: Life,
    ) -> Result<bool, Error> {
        let (guard, expected) = guard_args(guard)?;
        let upload = match value.is_stream() {
            true => Some(self.upload_for(key, value.clone()).await?),
            false => None,
        };
        let (form, content) = match &upload {
            Some(upload) => ("upload", upload.fields().to_string().into()),
            None => plain_form(value.into_bytes()?),
        };
        let args = |call: Invocation| {
            call.arg(guard).arg(&expected[..]).arg(form).arg(&content[..]).arg(life.args())
        };
        let reply = self
            .on_keys(&script::SET, &[key], upload.as_ref().map(|upload| upload.key()), args)
            .await?;
        Ok(reply.status == Status::Yes)
    }

    pub(super) async fn ttl(&self, key: &Key) -> Result<Option<Remaining>, Error> {
        let reply = self.on_keys(&script::TTL, &[key], None, |call| call).await?;
        Ok((reply.status == Status::Yes).then_some(reply.remaining))
    }

    pub(super) async fn load(
        self: &Arc<Self>,
        key: &Key,
        renew: bool,
    ) -> Result<Option<(Value, Remaining)>, Error> {
        let reply = self
            .on_keys(&script::LOAD, &[key], None, |call| call.arg(WHOLE_STREAM).arg(renew))
            .await?;
        let value = match (reply.value, reply.stream) {
            (whole, Some((id, size))) => self.download(key, &id, size, whole)?,
            (Some(bytes), None) => bytes.into(),
            (None, None) => return Ok(None),
        };
        Ok(Some((value, reply.remaining)))
    }

    pub(super) async fn take(&self, key: &Key) -> Result<Option<Bytes>, Error> {
        let args = |call: Invocation| call.arg("always").arg("").arg(MAX_VALUE_LEN);
        let reply = self.on_keys(&script::TAKE, &[key], None, args).await?;
        if reply.status == Status::TooLarge {
            return Err(Error::TooLarge { limit: Limit::Value, max: MAX_VALUE_LEN });
        }
        Ok(reply.value)
    }

    pub(super) async fn delete(&self, key: &Key, guard: &Guard) -> Result<bool, Error> {
        let (guard, expected) = guard_args(guard)?;
        let reply = self
            .on_keys(&script::TAKE, &[key], None, |call| call.arg(guard).arg(&expected[..]))
            .await?;
        Ok(reply.status == Status::Yes)
    }

    pub(super) async fn expire(
        &self,
        key: &Key,
        guard: &Guard,
        extensions: &Extensions,
    ) -> Result<bool, Error> {
        let ((guard, expected), life) = (guard_args(guard)?, Life::of(extensions)?);
        let args = |call: Invocation| call.arg(guard).arg(&expected[..]).arg(life.args());
        Ok(self.on_keys(&script::EXPIRE, &[key], None, args).await?.status == Status::Yes)
    }

    /// Runs a script on `keys`, the first of which it may read.
    ///
    /// If that holds an envelope, as `@unikvs/ttl` stores them, it is first made a native value.
    pub(super) async fn on_keys(
        &self,
        script: &'static Script,
        keys: &[&Key],
        extra_key: Option<&[u8]>,
        args: impl Fn(Invocation) -> Invocation,
    ) -> Result<Reply, Error> {
        let bucket = self.layout.bucket(keys[0]);
        let mut reply: Reply =
            self.run(args(self.invocation(script, bucket, keys, extra_key, false))).await?;
        if reply.status == Status::MaybeEnvelope {
            let stored = reply.value.unwrap_or_default();
            if Value::is_envelope(&stored) {
                let opened = Value::from(stored.clone()).open();
                let mut life = Life::exactly(opened.lifespan.unwrap_or(Lifespan::FOREVER));
                // If the key has an expiry too, the earlier deadline wins.
                life.staged.kept = Some(life.staged.fresh);
                let (form, payload) = plain_form(opened.payload.into_bytes()?);
                let convert = self.invocation(&script::SET, bucket, &keys[..1], None, true);
                let convert = convert
                    .arg("equals")
                    .arg(&stored[..])
                    .arg(form)
                    .arg(&payload[..])
                    .arg(life.args());
                self.run::<Reply>(convert).await?;
            }
            reply = self.run(args(self.invocation(script, bucket, keys, extra_key, true))).await?;
        }
        self.hints.note_events(reply.events_on);
        Ok(reply)
    }
}

fn plain_form(bytes: Bytes) -> (&'static str, Bytes) {
    (if Value::is_envelope(&bytes) { "boxed" } else { "plain" }, bytes)
}
