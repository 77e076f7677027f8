//! The Lua scripts, and calling them. Each declares all of its keys, as Cluster needs.

use std::{ptr, sync::LazyLock};

use bytes::Bytes;
use redis::{Arg, Cmd, FromRedisValue, RedisWrite, ToRedisArgs};

use super::{
    Server,
    failure::{Answer, Effect, Failure, parse},
};
use crate::protocol::{Error, Key, Lifespan, Remaining, Timestamp};

pub(super) struct Script {
    source: &'static str,
    hash: LazyLock<String>,
    effect: Effect,
}

/// A full server refuses a script unless its flags say that it may run all the same.
macro_rules! scripts {
    ($($name:ident: $effect:ident, $flags:literal, [$($part:literal),+];)*) => {$(
        pub(super) static $name: Script = {
            const SOURCE: &str = concat!("#!lua", $flags, "\n", $(include_str!(concat!("lua/", $part, ".lua"))),+);
            let hash = || redis::Script::new(SOURCE).get_hash().to_owned();
            Script { source: SOURCE, hash: LazyLock::new(hash), effect: Effect::$effect }
        };
    )*};
}

scripts! {
    LOAD: Repeatable, " flags=allow-oom", ["entry", "change", "load"];
    PEEK: Repeatable, " flags=no-writes", ["entry", "no_change", "load"];
    SET: Write, "", ["entry", "change", "set"];
    CONVERT: Repeatable, " flags=allow-oom", ["entry", "change", "set"];
    EXPIRE: Write, " flags=allow-oom", ["entry", "change", "expire"];
    TAKE: Write, " flags=allow-oom", ["entry", "change", "take"];
    COPY: Write, "", ["entry", "change", "copy"];
    LIST: Repeatable, " flags=no-writes", ["entry", "list"];
    CLEAR: Write, " flags=allow-oom", ["entry", "change", "clear"];
    CLAIM: Repeatable, " flags=allow-oom", ["entry", "change", "claim"];
    LEASE: Repeatable, " flags=allow-oom", ["lease"];
    UPLOAD: Repeatable, "", ["upload"];
}

/// A call of a script, being put together.
pub(super) struct Invocation {
    script: &'static Script,
    bucket: usize,
    /// What follows the script in an `EVAL`.
    args: Cmd,
}

impl Invocation {
    /// The first `key_count` arguments will be the keys.
    pub(super) fn new(script: &'static Script, bucket: usize, key_count: usize) -> Self {
        Self { script, bucket, args: Cmd::with_capacity(key_count + 16, 512) }.arg(key_count)
    }

    pub(super) fn arg(mut self, arg: impl ToRedisArgs) -> Self {
        self.args.arg(arg);
        self
    }
}

impl ToRedisArgs for Invocation {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        let args =
            || self.args.args_iter().map(|arg| if let Arg::Simple(arg) = arg { arg } else { &[] });
        out.reserve_space_for_args(args().map(<[u8]>::len));
        args().for_each(|arg| out.write_arg(arg));
    }
}

impl Server {
    /// Starts a call with the keys and arguments that `entry.lua` expects. All `keys` are of `bucket`.
    pub(super) fn invocation(
        &self,
        script: &'static Script,
        bucket: usize,
        keys: &[&Key],
        extra_key: Option<&[u8]>,
        vetted: bool,
    ) -> Invocation {
        let layout = &self.layout;
        let mut call =
            Invocation::new(script, bucket, 3 + 2 * keys.len() + usize::from(extra_key.is_some()));
        for kind in ["due", "log", "settings"] {
            call = call.arg(layout.own_key(bucket, kind, b""));
        }
        for key in keys {
            call =
                call.arg(layout.value_key(bucket, key)).arg(layout.own_key(bucket, "shadow:", key));
        }
        call.arg(extra_key).arg(layout.lead(bucket)).arg(vetted)
    }

    pub(super) async fn run<T: FromRedisValue>(&self, call: Invocation) -> Result<T, Error> {
        let mut answer = self.eval(call.script, &call).await;
        if ptr::eq(call.script, &LOAD) && answer.as_ref().is_err_and(Failure::blocks_writes) {
            tracing::warn!("Redis takes no writes, so a read renews no idle value");
            answer = self.eval(&PEEK, &call).await;
        }
        parse(answer, call.script.effect)
    }

    async fn eval(&self, script: &Script, call: &Invocation) -> Answer {
        let (bucket, effect) = (call.bucket, script.effect);
        match self.link.send(bucket, &("EVALSHA", &*script.hash, call), effect).await {
            // Sending the source both runs the script and caches it, on whichever node has the slot.
            Err(failure) if failure.code() == Some("NOSCRIPT") => {
                self.link.send(bucket, &("EVAL", script.source, call), effect).await
            }
            answer => answer,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    No,
    Yes,
    /// Nothing was done, because the value may be an envelope that another program stored.
    MaybeEnvelope,
    TooLarge,
}

impl FromRedisValue for Status {
    fn from_redis_value(number: redis::Value) -> Result<Self, redis::ParsingError> {
        let all = [Self::No, Self::Yes, Self::MaybeEnvelope, Self::TooLarge];
        Ok(*all.get(usize::from_redis_value(number)?).ok_or("an unknown status")?)
    }
}

/// What `reply` in `entry.lua` gives.
pub(super) struct Reply {
    pub(super) status: Status,
    pub(super) events_on: bool,
    pub(super) remaining: Remaining,
    pub(super) value: Option<Bytes>,
    /// The id and the size of a stream.
    pub(super) stream: Option<(String, u64)>,
}

impl FromRedisValue for Reply {
    fn from_redis_value(reply: redis::Value) -> Result<Self, redis::ParsingError> {
        type Fields = (Status, bool, u64, u64, u64, u64, Option<Bytes>, Option<String>, u64);
        let (status, events_on, now, deadline, idle, cap, value, id, size) =
            Fields::from_redis_value(reply)?;
        let [now, deadline, cap] = [now, deadline, cap].map(Timestamp::from_millis);
        Ok(Self {
            status,
            events_on,
            // Another program may have moved the deadline past the cap.
            remaining: Remaining::new(Lifespan::new(deadline, idle, cap.max(deadline)), now),
            value,
            stream: id.map(|id| (id, size)),
        })
    }
}
