//! Bounds the bytes that are queued for one server or await its reply.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::{Either, select};
use tokio::sync::Notify;

use super::background::portable_sleep;

/// From this many bytes on, commands wait. Below it one of any size gets in, so that none starves.
const LIMIT: usize = 16 << 20;
/// About what a command takes besides its arguments.
const OVERHEAD: usize = 512;

/// The backlog is full, and the server does not work it off.
pub(crate) struct Stalled;

#[derive(Default)]
pub(crate) struct Backlog {
    bytes: AtomicUsize,
    shrunk: Notify,
    /// Set once a caller has waited in vain, so that those who follow do not.
    is_stalled: AtomicBool,
}

impl Backlog {
    pub(crate) fn is_full(&self) -> bool {
        self.bytes.load(SeqCst) >= LIMIT
    }

    /// Whether it is full, and a caller has waited in vain.
    pub(crate) fn has_stalled(&self) -> bool {
        self.is_full() && self.is_stalled.load(SeqCst)
    }

    /// Waits for room, as long as the server makes progress. Waiters are not queued, so a waiter
    /// that is polled late holds up no other.
    pub(crate) async fn room(&self) -> Result<(), Stalled> {
        loop {
            let (shrunk, bytes) = (self.shrunk.notified(), self.bytes.load(SeqCst));
            if bytes < LIMIT {
                return Ok(());
            }
            if self.has_stalled() {
                return Err(Stalled);
            }
            // A large command takes longer to send.
            let patience = portable_sleep(Duration::from_secs(1 + (bytes / LIMIT) as u64));
            if let Either::Right(_) = select(pin!(shrunk), pin!(patience)).await {
                self.is_stalled.store(true, SeqCst);
            }
        }
    }

    pub(crate) fn add(self: &Arc<Self>, command_bytes: usize) -> Share {
        let bytes = command_bytes + OVERHEAD;
        if self.bytes.fetch_add(bytes, SeqCst) < LIMIT && self.is_full() {
            self.is_stalled.store(false, SeqCst);
        }
        Share { backlog: Arc::clone(self), bytes }
    }
}

/// One command's part of the backlog. It lasts until the reply, also if the caller has given up.
pub(crate) struct Share {
    backlog: Arc<Backlog>,
    bytes: usize,
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.backlog.bytes.fetch_sub(self.bytes, SeqCst) >= LIMIT {
            self.backlog.is_stalled.store(false, SeqCst);
            self.backlog.shrunk.notify_waiters();
        }
    }
}
