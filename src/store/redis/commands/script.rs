//! The Lua scripts, and their arguments. Each keeps to the slot of one bucket, as Cluster needs.

use std::{ptr, sync::LazyLock};

use bytes::Bytes;
use redis::{Arg, Cmd, RedisWrite, ToRedisArgs};

use crate::store::redis::transport::Effect;

pub(crate) struct Script {
    pub(super) source: &'static str,
    pub(super) hash: LazyLock<String>,
    pub(super) effect: Effect,
}

macro_rules! lua {
    ($($part:literal),+) => { concat!($(include_str!(concat!("../lua/", $part, ".lua"))),+) };
}

/// A script with the parts that change entries.
macro_rules! changing {
    ($($last:literal),+) => {
        lua!("bucket", "entry", "log", "track", "due", "tags", "change", $($last),+)
    };
}

/// A full server refuses a script unless its flags say that it may run all the same.
macro_rules! scripts {
    ($($name:ident: $effect:ident, $flags:literal, $source:expr;)*) => {$(
        pub(crate) static $name: Script = {
            const SOURCE: &str = concat!("#!lua", $flags, "\n", $source);
            let hash = || redis::Script::new(SOURCE).get_hash().to_owned();
            Script { source: SOURCE, hash: LazyLock::new(hash), effect: Effect::$effect }
        };
    )*};
}

scripts! {
    LOAD: Repeatable, " flags=allow-oom", changing!("holds", "load");
    PEEK: Repeatable, " flags=no-writes", lua!("bucket", "entry", "no_change", "load");
    SET: Write, "", lua!("bucket", "track", "set");
    WRITE: Write, "", changing!("write");
    CONVERT: Repeatable, " flags=allow-oom", changing!("write");
    WRITE_NO_VALUE: Write, " flags=allow-oom", changing!("write");
    COUNT: Write, "", lua!("count");
    INCREMENT: Write, "", changing!("increment");
    TAKE: Write, " flags=allow-oom", changing!("take");
    COPY: Write, "", changing!("holds", "copy");
    MARK: Repeatable, "", changing!("holds", "mark");
    UNMARK: Repeatable, " flags=allow-oom", changing!("unmark");
    CANCEL: Repeatable, " flags=allow-oom", lua!("cancel");
    LIST: Repeatable, " flags=no-writes", lua!("bucket", "entry", "list");
    TAGGED: Repeatable, " flags=allow-oom", changing!("tagged");
    PEEK_TAGGED: Repeatable, " flags=no-writes", lua!("bucket", "entry", "no_change", "tagged");
    CLEAR: Write, " flags=allow-oom", changing!("clear");
    CLAIM: Repeatable, " flags=allow-oom", changing!("claim");
    BACKFILL: Repeatable, " flags=allow-oom", changing!("backfill");
    TRIM: Repeatable, " flags=allow-oom", lua!("bucket", "log", "backlogs", "trim");
    LEASE: Repeatable, " flags=allow-oom", lua!("bucket", "log", "release", "lease");
    ACK: Repeatable, " flags=allow-oom", lua!("bucket", "log", "release", "ack");
    GROUPS: Repeatable, " flags=no-writes", lua!("bucket", "log", "backlogs", "groups");
    DELETE_GROUP: Write, " flags=allow-oom", lua!("bucket", "log", "release", "delete_group");
    PROBE: Repeatable, " flags=no-writes", lua!("bucket", "probe");
    HOLD: Repeatable, " flags=allow-oom", changing!("holds", "hold");
    UPLOAD: Repeatable, "", lua!("upload");
}

impl Script {
    /// What to run in its place on a server that takes no writes, if it is a read that also tidies up.
    pub(super) fn read_only(&self) -> Option<&'static Self> {
        let pairs = [(&LOAD, &PEEK), (&TAGGED, &PEEK_TAGGED)];
        pairs.into_iter().find(|(usual, _)| ptr::eq(self, *usual)).map(|(_, read_only)| read_only)
    }
}

/// A call of a script, being put together.
pub(crate) struct Invocation {
    pub(super) script: &'static Script,
    pub(super) bucket: usize,
    /// What follows the script in an `EVAL`.
    args: Cmd,
    /// Each value, with the index of the empty argument that stands for it.
    values: Vec<(usize, Bytes)>,
}

impl Invocation {
    /// The first `key_count` arguments will be the keys.
    pub(crate) fn new(script: &'static Script, bucket: usize, key_count: usize) -> Self {
        let args = Cmd::with_capacity(key_count + 16, 512);
        Self { script, bucket, args, values: Vec::new() }.arg(key_count)
    }

    pub(crate) fn arg(mut self, arg: impl ToRedisArgs) -> Self {
        self.args.arg(arg);
        self
    }

    /// As [`arg`](Self::arg), with no copy. A caller who waits for the server then holds it only once.
    pub(super) fn value(mut self, value: &Bytes) -> Self {
        if !value.is_empty() {
            self.values.push((self.args.args_iter().len(), value.clone()));
        }
        self.arg("")
    }
}

impl ToRedisArgs for Invocation {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        let args = || {
            let mut values = self.values.iter().peekable();
            self.args.args_iter().enumerate().map(move |(index, arg)| {
                match (values.next_if(|(at, _)| *at == index), arg) {
                    (Some((_, value)), _) => &value[..],
                    (None, Arg::Simple(arg)) => arg,
                    (None, _) => &[],
                }
            })
        };
        out.reserve_space_for_args(args().map(<[u8]>::len));
        args().for_each(|arg| out.write_arg(arg));
    }
}
