//! The Lua scripts, and their arguments. Each declares all of its keys, as Cluster needs.

use std::sync::LazyLock;

use redis::{Arg, Cmd, RedisWrite, ToRedisArgs};

use crate::store::redis::transport::Effect;

pub(crate) struct Script {
    pub(super) source: &'static str,
    pub(super) hash: LazyLock<String>,
    pub(super) effect: Effect,
}

/// A full server refuses a script unless its flags say that it may run all the same.
macro_rules! scripts {
    ($($name:ident: $effect:ident, $flags:literal, [$($part:literal),+];)*) => {$(
        pub(crate) static $name: Script = {
            const SOURCE: &str = concat!("#!lua", $flags, "\n", $(include_str!(concat!("../lua/", $part, ".lua"))),+);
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
    MARK: Repeatable, "", ["entry", "change", "mark"];
    UNMARK: Repeatable, " flags=allow-oom", ["entry", "change", "unmark"];
    CANCEL: Repeatable, " flags=allow-oom", ["cancel"];
    LIST: Repeatable, " flags=no-writes", ["entry", "list"];
    CLEAR: Write, " flags=allow-oom", ["entry", "change", "clear"];
    CLAIM: Repeatable, " flags=allow-oom", ["entry", "change", "claim"];
    LEASE: Repeatable, " flags=allow-oom", ["lease"];
    UPLOAD: Repeatable, "", ["upload"];
}

/// A call of a script, being put together.
pub(crate) struct Invocation {
    pub(super) script: &'static Script,
    pub(super) bucket: usize,
    /// What follows the script in an `EVAL`.
    args: Cmd,
}

impl Invocation {
    /// The first `key_count` arguments will be the keys.
    pub(crate) fn new(script: &'static Script, bucket: usize, key_count: usize) -> Self {
        Self { script, bucket, args: Cmd::with_capacity(key_count + 16, 512) }.arg(key_count)
    }

    pub(crate) fn arg(mut self, arg: impl ToRedisArgs) -> Self {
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
