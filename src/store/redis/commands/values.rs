//! The operations on one key. A plain get or set is one native command; the rest are scripts.

use std::sync::Arc;

use bytes::Bytes;
use redis::{RedisWrite, ToRedisArgs};

use super::{
    entry_scripts::plain_form,
    executor::Commands,
    expiry_args::ExpiryArgs,
    move_ticket::Ticket,
    reply::{Reply, Status},
    script::{self, Invocation},
    streams::WHOLE_STREAM,
};
use crate::{
    protocol::{Error, Extensions, Guard, Key, Limit, MAX_VALUE_LEN, Remaining, Value},
    store::redis::transport::Effect,
};

/// The value of a plain `SET`. It reserves room for the options too, to spare a second copy.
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
        Guard::Absent if extensions.rules_out_foreign_writers() => Some(Some("NX")),
        Guard::Present if extensions.rules_out_foreign_writers() => Some(Some("XX")),
        _ => None,
    }
}

fn guard_args(guard: &Guard) -> Result<(&'static str, Bytes), Error> {
    Ok(match guard {
        Guard::Always => ("always", Bytes::new()),
        Guard::Absent => ("absent", Bytes::new()),
        Guard::Present => ("present", Bytes::new()),
        Guard::Tagged(_) => return Err(Error::unsupported("tags, on this store")),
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

impl Commands {
    pub(crate) async fn get(self: Arc<Self>, key: Key) -> Result<Option<Value>, Error> {
        if !self.fast_paths.values_are_idle() {
            match self.get_string(&key).await? {
                Some(Some(bytes)) if Value::is_envelope(&bytes) => {}
                Some(found) => return Ok(found.map(Value::from)),
                None => {}
            }
        }
        let Some((value, remaining)) = Box::pin(self.load(&key, true)).await? else {
            return Ok(None);
        };
        self.fast_paths.note_idle(remaining.lifespan().is_idle());
        Ok(Some(value))
    }

    /// A plain `GET`. `None` if the key is of another type.
    pub(crate) async fn get_string(&self, key: &Key) -> Result<Option<Option<Bytes>>, Error> {
        let bucket = self.layout.bucket(key);
        self.router.read(bucket, ("GET", self.layout.value_key(bucket, key))).await
    }

    pub(crate) async fn set(
        self: Arc<Self>,
        key: Key,
        value: Value,
        guard: Guard,
        extensions: Extensions,
    ) -> Result<bool, Error> {
        let expiry = ExpiryArgs::of(&extensions)?;
        if let Some(option) = expiry.native()
            && let Some(condition) = native_condition(&guard, &extensions)
            && self.fast_paths.events_are_off()
            && let Some(bytes) =
                value.clone().into_bytes().ok().filter(|bytes| !Value::is_envelope(bytes))
        {
            let bucket = self.layout.bucket(&key);
            let set =
                ("SET", self.layout.value_key(bucket, &key), Payload(bytes), option, condition);
            return self.router.query(bucket, set, Effect::Write).await;
        }
        Box::pin(self.store(&key, value, &guard, expiry, None)).await
    }

    /// Writes by script. With a `ticket`, only while that is pending, and it is then done.
    pub(super) async fn store(
        self: &Arc<Self>,
        key: &Key,
        value: Value,
        guard: &Guard,
        expiry: ExpiryArgs,
        ticket: Option<&Ticket>,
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
            call.arg(guard).arg(&expected[..]).arg(form).arg(&content[..]).arg(expiry)
        };
        let ticket = ticket.map(|ticket| ticket.key(self));
        let extra_keys: Vec<_> =
            upload.iter().map(|upload| upload.key()).chain(ticket.as_deref()).collect();
        let reply = self.on_keys(&script::SET, &[key], &extra_keys, args).await?;
        Ok(reply.status == Status::Yes)
    }

    pub(crate) async fn ttl(&self, key: &Key) -> Result<Option<Remaining>, Error> {
        let reply = self.on_keys(&script::LOAD, &[key], &[], |call| call).await?;
        Ok((reply.status == Status::Yes).then_some(reply.remaining))
    }

    pub(crate) async fn load(
        self: &Arc<Self>,
        key: &Key,
        renew: bool,
    ) -> Result<Option<(Value, Remaining)>, Error> {
        let reply = self
            .on_keys(&script::LOAD, &[key], &[], |call| call.arg(WHOLE_STREAM).arg(renew))
            .await?;
        self.entry_of(key, reply)
    }

    /// The value in a script's `reply`, which for a large stream is a download from `key`.
    pub(super) fn entry_of(
        self: &Arc<Self>,
        key: &Key,
        reply: Reply,
    ) -> Result<Option<(Value, Remaining)>, Error> {
        let value = match (reply.value, reply.stream) {
            (whole, Some((id, size))) => self.download(key, &id, size, whole)?,
            (Some(bytes), None) => bytes.into(),
            (None, None) => return Ok(None),
        };
        Ok(Some((value, reply.remaining)))
    }

    pub(crate) async fn take(&self, key: &Key) -> Result<Option<Bytes>, Error> {
        let args = |call: Invocation| call.arg("always").arg("").arg(MAX_VALUE_LEN);
        let reply = self.on_keys(&script::TAKE, &[key], &[], args).await?;
        if reply.status == Status::TooLarge {
            return Err(Error::TooLarge { limit: Limit::Value, max: MAX_VALUE_LEN });
        }
        Ok(reply.value)
    }

    pub(crate) async fn delete(&self, key: &Key, guard: &Guard) -> Result<bool, Error> {
        let (guard, expected) = guard_args(guard)?;
        let reply = self
            .on_keys(&script::TAKE, &[key], &[], |call| call.arg(guard).arg(&expected[..]))
            .await?;
        Ok(reply.status == Status::Yes)
    }

    pub(crate) async fn expire(
        &self,
        key: &Key,
        guard: &Guard,
        extensions: &Extensions,
    ) -> Result<bool, Error> {
        let ((guard, expected), expiry) = (guard_args(guard)?, ExpiryArgs::of(extensions)?);
        let args = |call: Invocation| call.arg(guard).arg(&expected[..]).arg(expiry);
        Ok(self.on_keys(&script::EXPIRE, &[key], &[], args).await?.status == Status::Yes)
    }
}
