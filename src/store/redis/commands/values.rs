//! The operations on one key. A plain get or set is one native command; the rest are scripts.

use std::sync::Arc;

use bytes::Bytes;
use redis::{RedisWrite, ToRedisArgs};

use super::{
    downloads::{HoldToken, WHOLE_STREAM},
    executor::Commands,
    expiry_args::ExpiryArgs,
    fast_paths::ReadBy,
    reply::{Reply, Status},
    script::{self, Invocation},
    tracked_keys::TrackedKeys,
    write_args::GuardArgs,
};
use crate::{
    protocol::{Error, Extensions, Guard, Key, Labels, Limit, MAX_VALUE_LEN, Remaining, Value},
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

/// A counter's labels are in a key beside it. A plain `SET` of a number would leave them in force.
fn may_be_counter(bytes: &[u8]) -> bool {
    bytes.len() <= 20
        && bytes.strip_prefix(b"-").unwrap_or(bytes).iter().all(u8::is_ascii_digit)
        && !bytes.is_empty()
}

impl Commands {
    pub(crate) async fn get(self: Arc<Self>, key: Key) -> Result<Option<Value>, Error> {
        let read_by = self.fast_paths.read_by.load();
        if read_by == ReadBy::Fields
            && let Some(value) = Box::pin(self.get_labelled(&key)).await?
        {
            return Ok(Some(value));
        }
        if read_by != ReadBy::Script {
            match self.get_string(&key).await? {
                Some(Some(bytes)) if Value::is_envelope(&bytes) => {}
                Some(None) => return Ok(None),
                Some(Some(bytes)) => {
                    self.fast_paths.read_by.store(ReadBy::Get);
                    return Ok(Some(bytes.into()));
                }
                None => {}
            }
        }
        let token = HoldToken::new();
        let reply = Box::pin(self.read(&key, true, token)).await?;
        if reply.status == Status::Yes {
            self.fast_paths.read_by.store(match reply.remaining.lifespan().is_idle() {
                true => ReadBy::Script,
                false if reply.labels.is_empty() => ReadBy::Get,
                false if reply.stream.is_some() => ReadBy::Script,
                false => ReadBy::Fields,
            });
        }
        Ok(self.entry_of(&key, reply, token)?.map(|(value, _)| value))
    }

    /// A plain `HMGET`. `None` unless the key has labels, and is not idle, a stream or on the move.
    async fn get_labelled(&self, key: &Key) -> Result<Option<Value>, Error> {
        let bucket = self.layout.bucket(key);
        let fields = ("format", "value", "labels", "idle", "id", "move");
        let read = self.router.read(bucket, ("HMGET", self.layout.value_key(bucket, key), fields));
        let found: [Option<Bytes>; 6] = read.await?.unwrap_or_default();
        Ok(match found {
            [Some(format), Some(value), Some(labels), None, None, None] if format == "1" => Some(
                Value::from(value).with_content_type(Labels::from_bytes(labels).content_type()),
            ),
            _ => None,
        })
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
        let mut plain = None;
        if let Some(option) = expiry.native()
            && let Some(condition) = native_condition(&guard, &extensions)
            && extensions.labels().is_none()
            && !extensions.keeps_labels()
            && let Some(bytes) =
                value.clone().into_bytes().ok().filter(|bytes| !Value::is_envelope(bytes))
            && !may_be_counter(&bytes)
        {
            if self.fast_paths.makes_no_event(&key) {
                let bucket = self.layout.bucket(&key);
                let name = self.layout.value_key(bucket, &key);
                let set = ("SET", name, Payload(bytes), option, condition);
                return self.write_natively(bucket, set, Effect::Write).await;
            }
            if let (Some(("PX", ttl_millis)), None) = (option, condition) {
                plain = Some((bytes, ttl_millis));
            }
        }
        if let Some((bytes, ttl_millis)) = plain
            && Box::pin(self.try_tracked_set(&key, &bytes, ttl_millis)).await?
        {
            return Ok(true);
        }
        Box::pin(self.set_by_script(&key, value, &guard, &extensions)).await
    }

    /// Gives `false`, and has changed nothing, if the write needs the full script.
    async fn try_tracked_set(
        &self,
        key: &Key,
        value: &Bytes,
        ttl_millis: u64,
    ) -> Result<bool, Error> {
        let asked = self.fast_paths.now();
        let call = self.invocation(&script::SET, self.layout.bucket(key), &[key], 0);
        let tracked: Option<Bytes> = self.run(call.value(value).arg(ttl_millis)).await?;
        Ok(tracked.map(|keys| self.fast_paths.note_tracked(TrackedKeys(keys), asked)).is_some())
    }

    pub(crate) async fn ttl(&self, key: &Key) -> Result<Option<Remaining>, Error> {
        let reply = self.on_keys(&script::LOAD, &[key], |call| call).await?;
        Ok((reply.status == Status::Yes).then_some(reply.remaining))
    }

    pub(crate) async fn load(
        self: &Arc<Self>,
        key: &Key,
        renew: bool,
    ) -> Result<Option<(Value, Remaining)>, Error> {
        let token = HoldToken::new();
        self.entry_of(key, self.read(key, renew, token).await?, token)
    }

    /// It holds a large stream with `token`, so pass the reply to [`entry_of`](Self::entry_of).
    pub(super) async fn read(
        &self,
        key: &Key,
        renew: bool,
        token: HoldToken,
    ) -> Result<Reply, Error> {
        self.on_keys(&script::LOAD, &[key], |call| call.arg((WHOLE_STREAM, renew, token.0))).await
    }

    /// The value in a script's `reply`, which for a large stream is a download.
    pub(super) fn entry_of(
        self: &Arc<Self>,
        key: &Key,
        reply: Reply,
        token: HoldToken,
    ) -> Result<Option<(Value, Remaining)>, Error> {
        let value = match (reply.value, reply.stream) {
            (whole, Some(stream)) => self.download(key, stream, whole, token)?,
            (Some(bytes), None) => bytes.into(),
            (None, None) => return Ok(None),
        };
        Ok(Some((value.with_content_type(reply.labels.content_type()), reply.remaining)))
    }

    pub(crate) async fn take(&self, key: &Key) -> Result<Option<Bytes>, Error> {
        let args = |call: Invocation| call.arg("always").arg("").arg(MAX_VALUE_LEN);
        let reply = self.on_keys(&script::TAKE, &[key], args).await?;
        if reply.status == Status::TooLarge {
            return Err(Error::TooLarge { limit: Limit::Value, max: MAX_VALUE_LEN });
        }
        Ok(reply.value)
    }

    pub(crate) async fn delete(&self, key: &Key, guard: &Guard) -> Result<bool, Error> {
        let guard = GuardArgs::of(guard)?;
        let reply = self.on_keys(&script::TAKE, &[key], |call| guard.add_to(call)).await?;
        Ok(reply.status == Status::Yes)
    }
}
