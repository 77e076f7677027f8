//! Bounds the writes that an indexed store has yet to answer.
//!
//! A write that has been sent outlives its caller. So in front of a stalled store, callers who give up
//! would leave ever more of them behind. The store's readiness cannot tell writes from other calls, and
//! would hold up reads and the sweeper too.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::{draft::Draft, handle::StoreHandle};
use crate::protocol::Error;

const BYTES: u32 = 64 << 20;
/// A larger write counts as this much, so that it leaves room for others.
const MAX_SHARE: u32 = BYTES / 4;
/// About what a write takes besides its keys and values.
const OVERHEAD: usize = 2048;
/// A write gives up once no other has got in for this long.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct WriteBudget {
    bytes: Semaphore,
    /// How many writes have got in after a wait.
    turns: AtomicU64,
}

impl WriteBudget {
    pub(super) fn new() -> Self {
        Self { bytes: Semaphore::new(BYTES as usize), turns: AtomicU64::new(0) }
    }

    /// Waits in turn for room, so call it only from [detached](crate::sync::detach) work. Hold the
    /// result until the store has answered.
    pub(super) async fn share_for(
        &self,
        draft: &Draft,
        store: &mut StoreHandle,
    ) -> Result<SemaphorePermit<'_>, Error> {
        let bytes = (draft.bytes() + OVERHEAD).min(MAX_SHARE as usize) as u32;
        if let Ok(share) = self.bytes.try_acquire_many(bytes) {
            return Ok(share);
        }
        store.release_readiness();
        let mut share = Box::pin(self.bytes.acquire_many(bytes));
        loop {
            let turns = self.turns.load(Relaxed);
            if let Ok(share) = timeout(PATIENCE, &mut share).await {
                self.turns.fetch_add(1, Relaxed);
                return share.map_err(|_| Error::Closed);
            }
            if self.turns.load(Relaxed) == turns {
                return Err(Error::Overloaded);
            }
        }
    }
}
