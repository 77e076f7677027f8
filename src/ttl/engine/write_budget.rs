//! Bounds the writes that an indexed store has yet to answer.
//!
//! A write that has been sent outlives its caller. So in front of a stalled store, callers who give up
//! would leave ever more of them behind. The store's readiness cannot tell writes from other calls, and
//! would hold up reads and the sweeper too.

use std::{
    pin::pin,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::{
    draft::Draft,
    mutation::{Action, Mutation, Write},
};
use crate::protocol::{Error, Kind};

const BYTES: u32 = 64 << 20;
/// A larger write counts as this much, so that it leaves room for others.
const MAX_SHARE: u32 = BYTES / 4;
/// About what a write takes besides its keys and values.
const OVERHEAD: usize = 2048;
/// A write gives up once no other has ended for this long.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct WriteBudget {
    bytes: Semaphore,
    ended: AtomicU64,
}

/// Hold it until the store has answered.
pub(super) struct Share<'a> {
    budget: &'a WriteBudget,
    _bytes: SemaphorePermit<'a>,
}

/// Whether the commit of `draft` needs a share. Reads, sweeps and the renewals of leases must not
/// queue behind the writers.
pub(super) fn applies(store: Kind, mutation: &Mutation, draft: &Draft) -> bool {
    matches!(store, Kind::Indexed { .. })
        && draft.is_callers_write
        && !matches!(mutation, Mutation::Write(_, Write { action: Action::Expire(_), .. }))
}

impl WriteBudget {
    pub(super) fn new() -> Self {
        Self { bytes: Semaphore::new(BYTES as usize), ended: AtomicU64::new(0) }
    }

    pub(super) fn try_share(&self, draft: &Draft) -> Option<Share<'_>> {
        Some(Share { _bytes: self.bytes.try_acquire_many(weight(draft)).ok()?, budget: self })
    }

    /// Waits in turn for room, so call it only from [detached](crate::sync::detach) work.
    pub(super) async fn share(&self, draft: &Draft) -> Result<Share<'_>, Error> {
        let mut bytes = pin!(self.bytes.acquire_many(weight(draft)));
        loop {
            let ended = self.ended.load(Relaxed);
            if let Ok(bytes) = timeout(PATIENCE, &mut bytes).await {
                return Ok(Share { _bytes: bytes.map_err(|_| Error::Closed)?, budget: self });
            }
            if self.ended.load(Relaxed) == ended {
                return Err(Error::Overloaded);
            }
        }
    }
}

fn weight(draft: &Draft) -> u32 {
    (draft.bytes() + OVERHEAD).min(MAX_SHARE as usize) as u32
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.budget.ended.fetch_add(1, Relaxed);
    }
}
