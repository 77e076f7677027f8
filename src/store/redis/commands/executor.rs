//! The state that all operations share, and running a script.

use std::{ptr, sync::Arc};

use redis::FromRedisValue;

use super::{
    fast_paths::FastPaths,
    script::{Invocation, LOAD, PEEK, Script},
};
use crate::{
    protocol::{Error, Key},
    store::redis::{
        layout::Layout,
        transport::{CommandResult, Failure, Router, parse},
    },
};

/// Runs operations on the entries under one prefix.
pub(crate) struct Commands {
    pub(crate) router: Arc<Router>,
    pub(crate) layout: Layout,
    pub(crate) fast_paths: FastPaths,
}

impl Commands {
    pub(crate) fn new(router: Router, layout: Layout) -> Self {
        Self { router: Arc::new(router), layout, fast_paths: FastPaths::new() }
    }

    /// Starts a call with the keys and arguments that `entry.lua` expects. All `keys` are of `bucket`.
    pub(crate) fn invocation(
        &self,
        script: &'static Script,
        bucket: usize,
        keys: &[&Key],
        extra_keys: &[&[u8]],
        not_envelope: bool,
    ) -> Invocation {
        let layout = &self.layout;
        let mut call = Invocation::new(script, bucket, 3 + 2 * keys.len() + extra_keys.len());
        for kind in ["due", "log", "settings"] {
            call = call.arg(layout.own_key(bucket, kind, b""));
        }
        for key in keys {
            call =
                call.arg(layout.value_key(bucket, key)).arg(layout.own_key(bucket, "shadow:", key));
        }
        extra_keys
            .iter()
            .fold(call, Invocation::arg)
            .arg(layout.prefix_len(bucket))
            .arg(not_envelope)
    }

    pub(crate) async fn run<T: FromRedisValue>(&self, call: Invocation) -> Result<T, Error> {
        let mut answer = self.eval(call.script, &call).await;
        if ptr::eq(call.script, &LOAD) && answer.as_ref().is_err_and(Failure::blocks_writes) {
            tracing::warn!("Redis takes no writes, so a read renews no idle value");
            answer = self.eval(&PEEK, &call).await;
        }
        parse(answer, call.script.effect)
    }

    async fn eval(&self, script: &Script, call: &Invocation) -> CommandResult {
        let (bucket, effect) = (call.bucket, script.effect);
        match self.router.send(bucket, &("EVALSHA", &*script.hash, call), effect).await {
            // Sending the source both runs the script and caches it, on whichever node has the slot.
            Err(failure) if failure.code() == Some("NOSCRIPT") => {
                self.router.send(bucket, &("EVAL", script.source, call), effect).await
            }
            answer => answer,
        }
    }
}
