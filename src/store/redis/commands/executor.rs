//! The state that all operations share, and running a script.

use std::{collections::HashSet, sync::Arc};

use futures_util::future::join_all;
use redis::{FromRedisValue, ToRedisArgs};

use super::{
    fast_paths::FastPaths,
    script::{Invocation, Script, TRIM},
    trim::{Trim, Trimmed},
};
use crate::{
    protocol::{Error, Key, Op},
    store::redis::{
        layout::Layout,
        transport::{CommandResult, Effect, Failure, Router, parse},
    },
    sync::{Hold, Throttle},
};

/// Runs operations on the entries under one prefix.
pub(crate) struct Commands {
    pub(crate) router: Arc<Router>,
    pub(crate) layout: Layout,
    pub(crate) fast_paths: FastPaths,
    /// Slows down the writes that make events, while this instance is behind with claiming them.
    pub(crate) throttle: Throttle,
}

impl Commands {
    pub(crate) fn new(router: Router, layout: Layout) -> Self {
        let (fast_paths, throttle) = (FastPaths::new(), Throttle::default());
        Self { router: Arc::new(router), layout, fast_paths, throttle }
    }

    /// `Some` if `op` must wait for the [`throttle`](Self::throttle).
    #[inline]
    pub(crate) fn hold(&self, op: &Op) -> Option<Hold> {
        self.throttle.hold(|| {
            let op = op.describe();
            op.adds && !op.writes.keys().iter().all(|key| self.fast_paths.makes_no_event(key))
        })
    }

    /// The first bucket of each primary that has any.
    pub(crate) fn one_bucket_per_primary(&self) -> Vec<usize> {
        let mut seen = HashSet::new();
        let buckets = 0..self.layout.buckets();
        buckets.filter(|&bucket| seen.insert(Arc::as_ptr(&self.router.node(bucket)))).collect()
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
        let mut answer = self.making_room(call.bucket, || self.eval(call.script, &call)).await;
        if answer.as_ref().is_err_and(Failure::blocks_writes)
            && let Some(read_only) = call.script.read_only()
        {
            tracing::warn!("Redis takes no writes, so a read renews no idle value");
            answer = self.eval(read_only, &call).await;
        }
        parse(answer, call.script.effect)
    }

    /// Sends a native command that a full server would refuse.
    pub(super) async fn write_natively<T: FromRedisValue>(
        &self,
        bucket: usize,
        args: impl ToRedisArgs,
        effect: Effect,
    ) -> Result<T, Error> {
        parse(self.making_room(bucket, || self.router.send(bucket, &args, effect)).await, effect)
    }

    /// While the server is full, drops events that no group needs, and sends the command again.
    async fn making_room<F: Future<Output = CommandResult>>(
        &self,
        bucket: usize,
        send: impl Fn() -> F,
    ) -> CommandResult {
        let mut may_make_room = true;
        loop {
            match send().await {
                Err(failure) if may_make_room && failure.code() == Some("OOM") => {}
                answer => return answer,
            }
            // Even if this drops nothing, another caller may just have made room.
            may_make_room = Box::pin(self.drop_unneeded_events(bucket)).await;
        }
    }

    /// Trims each log on the server that has `bucket`, and says whether that got anywhere.
    async fn drop_unneeded_events(&self, bucket: usize) -> bool {
        let (full, mut trims) = (self.router.node(bucket), Vec::new());
        for bucket in 0..self.layout.buckets() {
            if Arc::ptr_eq(&self.router.node(bucket), &full) {
                let call = self.invocation(&TRIM, bucket, &[], 0).arg(Trim::AllUnneeded);
                trims.push(async move { parse(self.eval(&TRIM, &call).await, TRIM.effect) });
            }
        }
        join_all(trims).await.into_iter().flatten().any(|trimmed: Trimmed| trimmed.made_progress)
    }

    pub(crate) async fn eval(&self, script: &Script, call: &Invocation) -> CommandResult {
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
