//! The operations on one or two keys. A plain get or set is one native command; the rest are scripts.

use std::sync::Arc;

use bytes::Bytes;
use redis::{RedisWrite, ToRedisArgs};

use super::{
    Server,
    failure::Effect,
    life::Life,
    script::{self, Invocation, Reply, Script, Status},
    streams::WHOLE_STREAM,
};
use crate::protocol::{
    Error, Extensions, Guard, Key, Lifespan, Limit, MAX_VALUE_LEN, Remaining, Value,
};

/// The value of a plain `SET`. It makes room for the options too, which would else move it again.
struct Payload(Bytes);

impl ToRedisArgs for Payload {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        out.reserve_space_for_args([self.0.len() + 32]);
        out.write_arg(&self.0);
    }
}

/// The option of a plain `SET` that checks `guard`, if there is one. The server would take another
/// program's expired envelope for a live value, so this is only for keys that cannot hold one.
fn native_condition(guard: &Guard, extensions: &Extensions) -> Option<Option<&'static str>> {
    match guard {
        Guard::Always => Some(None),
        Guard::Absent if extensions.is_session() => Some(Some("NX")),
        Guard::Present if extensions.is_session() => Some(Some("XX")),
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
            None => {
                // Past its own limit, the server hangs up on everyone who shares the connection.
                Limit::Value.check(value.size(), MAX_VALUE_LEN)?;
                ("equals", Value::clone(value).into_bytes()?)
            }
        },
    })
}

impl Server {
    pub(super) async fn get(self: Arc<Self>, key: Key) -> Result<Option<Value>, Error> {
        if !self.hints.values_are_idle() {
            match self.get_string(&key).await? {
                Some(Some(bytes)) if Value::is_envelope(&bytes) => {}
                Some(found) => return Ok(found.map(Value::from)),
                None => {}
            }
        }
        let Some((value, remaining)) = Box::pin(self.load(&key, true)).await? else {
            return Ok(None);
        };
        self.hints.note_idle(remaining.lifespan().is_idle());
        Ok(Some(value))
    }

    /// A plain `GET`. `None` if the key is of another type.
    pub(super) async fn get_string(&self, key: &Key) -> Result<Option<Option<Bytes>>, Error> {
        let bucket = self.layout.bucket(key);
        self.link.read(bucket, ("GET", self.layout.value_key(bucket, key))).await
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
            let set =
                ("SET", self.layout.value_key(bucket, &key), Payload(bytes), expiry, condition);
            return self.link.query(bucket, set, Effect::Write).await;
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
            call.arg(guard).arg(&expected[..]).arg(form).arg(&content[..]).arg(life)
        };
        let reply = self
            .on_keys(&script::SET, &[key], upload.as_ref().map(|upload| upload.key()), args)
            .await?;
        Ok(reply.status == Status::Yes)
    }

    pub(super) async fn ttl(&self, key: &Key) -> Result<Option<Remaining>, Error> {
        let reply = self.on_keys(&script::LOAD, &[key], None, |call| call).await?;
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
        let args = |call: Invocation| call.arg(guard).arg(&expected[..]).arg(life);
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
        let (bucket, mut vetted) = (self.layout.bucket(keys[0]), false);
        loop {
            let asked = self.hints.now();
            let call = args(self.invocation(script, bucket, keys, extra_key, vetted));
            let reply: Reply = self.run(call).await?;
            if reply.status != Status::MaybeEnvelope {
                self.hints.note_events(reply.events_on, asked);
                return Ok(reply);
            }
            match reply.value.filter(Value::is_envelope) {
                Some(stored) => self.convert(bucket, keys[0], stored).await?,
                None => vetted = true,
            }
        }
    }

    /// Makes an envelope a native value, if `key` still holds it.
    async fn convert(&self, bucket: usize, key: &Key, stored: Bytes) -> Result<(), Error> {
        let opened = Value::from(stored.clone()).open();
        let life = Life::exactly(opened.lifespan.unwrap_or(Lifespan::FOREVER)).or_sooner();
        let (form, payload) = plain_form(opened.payload.into_bytes()?);
        let call = self.invocation(&script::CONVERT, bucket, &[key], None, true);
        self.run(call.arg(("equals", &stored[..], form, &payload[..], life))).await
    }
}

fn plain_form(bytes: Bytes) -> (&'static str, Bytes) {
    (if Value::is_envelope(&bytes) { "boxed" } else { "plain" }, bytes)
}
