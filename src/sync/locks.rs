//! Async locks on keys, which cost memory only while they are held.

use std::{collections::VecDeque, hint, mem, time::Duration};

use hashbrown::HashTable;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::{runtime::Handle, sync::oneshot, time::timeout};

use super::Shards;
use crate::protocol::Error;

/// How long one holder may keep a key before those who wait for it give up.
const PATIENCE: Duration = Duration::from_secs(10);

/// A lock for each key, and a `T` for each shard of keys that can be changed as a lock is released.
///
/// A key is known by its keyed 64-bit hash. Two keys that collide merely take turns.
#[derive(Default)]
pub(crate) struct KeyLocks<T = ()> {
    shards: Shards<Mutex<Shard<T>>>,
}

#[derive(Default)]
struct Shard<T> {
    held: HashTable<Held>,
    state: T,
}

struct Held {
    hash: u64,
    /// How often the lock has changed hands.
    turn: u64,
    waiters: VecDeque<oneshot::Sender<()>>,
}

impl<T> Shard<T> {
    #[inline]
    fn held(&mut self, hash: u64) -> Option<&mut Held> {
        self.held.find_mut(hash, |held| held.hash == hash)
    }

    #[inline]
    fn hold(&mut self, hash: u64) {
        let held = Held { hash, turn: 0, waiters: VecDeque::new() };
        self.held.insert_unique(hash, held, |held| held.hash);
    }

    /// Hands the lock to the first waiter that is still there.
    #[inline]
    fn release(&mut self, hash: u64) {
        let Ok(mut entry) = self.held.find_entry(hash, |held| held.hash == hash) else {
            return;
        };
        let held = entry.get_mut();
        while let Some(waiter) = held.waiters.pop_front() {
            if waiter.send(()).is_ok() {
                held.turn += 1;
                return;
            }
        }
        entry.remove();
    }
}

impl<T> KeyLocks<T> {
    #[inline]
    pub(crate) fn hash(&self, key: &[u8]) -> u64 {
        self.shards.hash(key)
    }

    #[inline]
    pub(crate) fn try_lock(&self, hash: u64) -> Option<KeyLock<'_, T>> {
        // A holder on another thread is often done in less time than it takes to queue.
        for attempt in 0..5 {
            let mut shard = self.shards.of(hash).lock();
            if shard.held(hash).is_none() {
                shard.hold(hash);
                return Some(self.resume(hash));
            }
            drop(shard);
            (0..4 << attempt).for_each(|_| hint::spin_loop());
        }
        None
    }

    /// Waits its turn. Call it only from [detached](super::detach) work: a waiter that is not
    /// polled holds up those behind it.
    pub(crate) async fn lock(&self, hash: u64) -> Result<KeyLock<'_, T>, Error> {
        let (mut turn, mut waiter) = {
            let mut shard = self.shards.of(hash).lock();
            let Some(held) = shard.held(hash) else {
                shard.hold(hash);
                return Ok(self.resume(hash));
            };
            let (sender, granted) = oneshot::channel();
            if held.waiters.len() == held.waiters.capacity() {
                held.waiters.retain(|waiter| !waiter.is_closed());
            }
            held.waiters.push_back(sender);
            (held.turn, Waiter { locks: self, hash, granted })
        };
        if Handle::try_current().is_err() {
            let _ = (&mut waiter.granted).await;
            return Ok(self.resume(hash));
        }
        while timeout(PATIENCE, &mut waiter.granted).await.is_err() {
            let now = self.shards.of(hash).lock().held(hash).map(|held| held.turn);
            turn = now.filter(|&now| now != turn).ok_or(Error::Busy)?;
        }
        Ok(self.resume(hash))
    }

    /// Takes up a lock again after [`KeyLock::suspend`].
    #[inline]
    pub(crate) fn resume(&self, hash: u64) -> KeyLock<'_, T> {
        KeyLock { locks: self, hash }
    }

    /// The state of the shard that `hash` belongs to.
    pub(crate) fn state(&self, hash: u64) -> MappedMutexGuard<'_, T> {
        MutexGuard::map(self.shards.of(hash).lock(), |shard| &mut shard.state)
    }

    /// The state of each shard in turn.
    pub(crate) fn states(&self) -> impl Iterator<Item = MappedMutexGuard<'_, T>> {
        self.shards.iter().map(|shard| MutexGuard::map(shard.lock(), |shard| &mut shard.state))
    }

    pub(crate) fn nth_state(&self, index: usize) -> Option<MappedMutexGuard<'_, T>> {
        Some(MutexGuard::map(self.shards.nth(index)?.lock(), |shard| &mut shard.state))
    }

    /// Locks two keys, in an order that cannot deadlock.
    pub(crate) async fn lock_both(
        &self,
        a: u64,
        b: u64,
    ) -> Result<(KeyLock<'_, T>, Option<KeyLock<'_, T>>), Error> {
        let first = self.lock(a.min(b)).await?;
        let second = if a == b { None } else { Some(self.lock(a.max(b)).await?) };
        Ok((first, second))
    }
}

/// Passes the lock on if it was granted to someone who has just stopped waiting.
struct Waiter<'a, T> {
    locks: &'a KeyLocks<T>,
    hash: u64,
    granted: oneshot::Receiver<()>,
}

impl<T> Drop for Waiter<'_, T> {
    fn drop(&mut self) {
        self.granted.close();
        if self.granted.try_recv().is_ok() {
            drop(self.locks.resume(self.hash));
        }
    }
}

pub(crate) struct KeyLock<'a, T = ()> {
    locks: &'a KeyLocks<T>,
    hash: u64,
}

impl<T> KeyLock<'_, T> {
    /// Changes the shard's state and releases the lock, in one step.
    #[inline]
    pub(crate) fn release_after(self, change: impl FnOnce(&mut T)) {
        let mut shard = self.locks.shards.of(self.hash).lock();
        change(&mut shard.state);
        shard.release(self.hash);
        mem::forget(self);
    }

    /// Keeps the key locked but ends the borrow, so that a task can take the lock over.
    pub(crate) fn suspend(self) {
        mem::forget(self);
    }
}

impl<T> Drop for KeyLock<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.locks.shards.of(self.hash).lock().release(self.hash);
    }
}
