//! Bounds the writes that an indexed store has yet to answer.
//!
//! A write that has been sent outlives its caller. So in front of a stalled store, callers who give up
//! would leave ever more of them behind. The store's readiness cannot tell writes from other calls, and
//! would hold up reads and the sweeper too.

use std::time::Duration;

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::{handle::StoreHandle, mutation::Mutation};
use crate::protocol::Error;

const BYTES: u32 = 64 << 20;
/// A larger write counts as this much, so that it leaves room for others.
const MAX_SHARE: u32 = BYTES / 4;
/// About what a write takes besides its keys and values.
const OVERHEAD: usize = 2048;
const PATIENCE: Duration = Duration::from_secs(10);

pub(in crate::ttl) struct WriteBudget(Semaphore);

impl WriteBudget {
    pub(super) fn new() -> Self {
        Self(Semaphore::new(BYTES as usize))
    }

    /// Waits in turn for room, so call it only from [detached](crate::sync::detach) work. Hold the
    /// result until the store has answered.
    pub(in crate::ttl) async fn share_for(
        &self,
        mutation: &Mutation,
        store: &mut StoreHandle,
    ) -> Result<SemaphorePermit<'_>, Error> {
        let bytes = (mutation.bytes() + OVERHEAD).min(MAX_SHARE as usize) as u32;
        if let Ok(share) = self.0.try_acquire_many(bytes) {
            return Ok(share);
        }
        store.release_readiness();
        let share = Box::pin(timeout(PATIENCE, self.0.acquire_many(bytes))).await;
        share.ok().and_then(Result::ok).ok_or(Error::Overloaded)
    }
}
