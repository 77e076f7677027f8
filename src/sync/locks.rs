//! Async locks on keys, which cost memory only while they are held.

use std::{collections::VecDeque, mem, time::Duration};

use hashbrown::HashTable;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::{runtime::Handle, sync::oneshot, time::timeout};

use super::Shards;
use crate::protocol::Error;

/// How long one holder may keep a key before those who wait for it give up.
const PATIENCE: Duration = Duration::from_secs(10);

/// A lock for each key, and a `T` for each shard of keys that can be changed as a lock is released.
///
/// A key is known by its [hash](crate::Key::hash_code). Two keys that collide merely take turns.
pub(crate) struct KeyLocks<T = ()> {
    shards: Shards<Mutex<Shard<T>>>,
}

/// The fields are in this order so that the usual write touches only the mutex's own cache line.
#[repr(C)]
struct Shard<T> {
    /// A lock that nobody waits for.
    solo: Option<u64>,
    /// All other locks.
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
    fn try_hold(&mut self, hash: u64) -> bool {
        if self.solo.is_none() && self.held.is_empty() {
            self.solo = Some(hash);
            return true;
        }
        let free = self.held(hash).is_none();
        if free {
            self.add(hash);
        }
        free
    }

    fn held(&mut self, hash: u64) -> Option<&mut Held> {
        if self.solo.take_if(|solo| *solo == hash).is_some() {
            self.add(hash);
        }
        self.held.find_mut(hash, |held| held.hash == hash)
    }

    fn add(&mut self, hash: u64) {
        let held = Held { hash, turn: 0, waiters: VecDeque::new() };
        self.held.insert_unique(hash, held, |held| held.hash);
    }

    #[inline]
    fn release(&mut self, hash: u64) {
        if self.solo.take_if(|solo| *solo == hash).is_none() {
            self.hand_on(hash);
        }
    }

    /// Hands the lock to the first waiter that is still there.
    fn hand_on(&mut self, hash: u64) {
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

impl Default for KeyLocks {
    fn default() -> Self {
        Self::new(|| ())
    }
}

impl<T> KeyLocks<T> {
    pub(crate) fn new(state: impl Fn() -> T) -> Self {
        Self {
            shards: Shards::new(|_| {
                Mutex::new(Shard { solo: None, held: HashTable::new(), state: state() })
            }),
        }
    }

    #[inline]
    pub(crate) fn try_lock(&self, hash: u64) -> Option<KeyLock<'_, T>> {
        let taken = self.shards.of(hash).lock().try_hold(hash);
        taken.then(|| self.resume(hash))
    }

    /// Waits its turn. Call it only from [detached](super::detach) work: a waiter that is not
    /// polled holds up those behind it.
    pub(crate) async fn lock(&self, hash: u64) -> Result<KeyLock<'_, T>, Error> {
        let (mut turn, mut waiter) = {
            let mut shard = self.shards.of(hash).lock();
            let Some(held) = shard.held(hash) else {
                shard.add(hash);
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

    /// Locks several keys, in the order of their hashes, so that two callers cannot deadlock.
    pub(crate) async fn lock_all(
        &self,
        mut hashes: Vec<u64>,
    ) -> Result<Vec<KeyLock<'_, T>>, Error> {
        hashes.sort_unstable();
        hashes.dedup();
        let mut locks = Vec::with_capacity(hashes.len());
        for hash in hashes {
            locks.push(self.lock(hash).await?);
        }
        Ok(locks)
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
