//! Drops the stale copies of followers that missed writes, so that they serve those keys again.

use std::{sync::Arc, time::Duration};

use futures_util::future::{join, join_all};
use tokio::time::Instant;

use super::{branch::Branch, branches::Branches};
use crate::{
    protocol::{Error, Extensions, Guard, Key, Op},
    sync::{Detached, Progress, detach},
};

/// The pause between tries, which spares a follower that is down.
const RETRY_AFTER: Duration = Duration::from_secs(1);

impl Branches {
    /// Starts a try if one is needed and due. Requests call this, so an idle fanout has no task.
    #[inline]
    pub(super) fn catch_up_in_background(self: &Arc<Self>) {
        if self.followers().iter().all(|follower| follower.stale.is_empty()) {
            return;
        }
        let Ok(mut last_try) = Arc::clone(&self.locks.last_catch_up).try_lock_owned() else {
            return;
        };
        if last_try.is_some_and(|at| at.elapsed() < RETRY_AFTER) {
            return;
        }
        let branches = Arc::clone(self);
        drop(detach(Progress::committed(), async move {
            branches.catch_up().await;
            *last_try = Some(Instant::now());
            Ok(())
        }));
    }

    /// Starts one try, which goes on if its result is dropped.
    pub(super) fn catch_up_now(self: &Arc<Self>) -> Detached<()> {
        let branches = Arc::clone(self);
        detach(Progress::committed(), async move {
            branches.catch_up().await;
            Ok(())
        })
    }

    async fn catch_up(&self) {
        join_all(self.followers().iter().map(|follower| async move {
            let (keys, prefixes) =
                join(self.drop_stale_keys(follower), self.drop_stale_prefixes(follower)).await;
            if let Err(error) = keys.and(prefixes) {
                follower.log_stale(&error);
            }
        }))
        .await;
    }

    /// Leaves a key that is locked to the write that holds it.
    async fn drop_stale_keys(&self, follower: &Branch) -> Result<(), Error> {
        let locks = &self.locks.keys;
        for key in follower.stale.keys() {
            if let Some(_lock) = locks.try_lock(key.hash_code()) {
                follower.drop_stale_copy(&key, &Extensions::default()).await?;
            }
        }
        Ok(())
    }

    async fn drop_stale_prefixes(&self, follower: &Branch) -> Result<(), Error> {
        // The prefix of a `Clear` in progress has to stay stale until the authority is done.
        let Ok(prefixes) = self.locks.clearing.try_read().map(|_idle| follower.stale.prefixes())
        else {
            return Ok(());
        };
        for stale in prefixes {
            let clear = Op::Clear { prefix: stale.prefix.clone() };
            follower.send(clear, &Extensions::default()).await?.into_outcomes()?.committed()?;
            follower.stale.remove_prefix(&stale);
        }
        Ok(())
    }
}

impl Branch {
    /// Needs the key's lock.
    pub(super) async fn drop_stale_copy(
        &self,
        key: &Key,
        extensions: &Extensions,
    ) -> Result<(), Error> {
        self.drop_copy(key, Guard::Always, extensions).await?;
        self.stale.remove_key(key);
        Ok(())
    }

    pub(super) fn log_stale(&self, error: &Error) {
        let name = &*self.name;
        tracing::warn!(name, %error, "a target could not drop a stale copy, so reads skip it");
    }
}
