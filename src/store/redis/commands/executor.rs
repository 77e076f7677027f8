//! The state that all operations share, and running a script.

use std::sync::Arc;

use redis::FromRedisValue;

use super::{
    fast_paths::FastPaths,
    script::{Invocation, Script},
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

    /// Starts a call with the keys and arguments that `bucket.lua` expects. All `keys` are of `bucket`.
    pub(crate) fn invocation(
        &self,
        script: &'static Script,
        bucket: usize,
        keys: &[&Key],
        not_envelopes: usize,
    ) -> Invocation {
        let layout = &self.layout;
        let call = Invocation::new(script, bucket, 2 + keys.len())
            .arg(layout.own_key(bucket, "", b""))
            .arg(layout.own_key(bucket, "settings", b""));
        keys.iter()
            .fold(call, |call, key| call.arg(layout.value_key(bucket, key)))
            .arg(layout.value_key(bucket, b""))
            .arg(not_envelopes)
    }

    pub(crate) async fn run<T: FromRedisValue>(&self, call: Invocation) -> Result<T, Error> {
        let mut answer = self.eval(call.script, &call).await;
        if answer.as_ref().is_err_and(Failure::blocks_writes)
            && let Some(read_only) = call.script.read_only()
        {
            tracing::warn!("Redis takes no writes, so a read renews no idle value");
            answer = self.eval(read_only, &call).await;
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
