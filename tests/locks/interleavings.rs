use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures_util::FutureExt;
use loom::{future::block_on, model::Builder, sync::atomic::AtomicBool, thread};

use crate::{locks::KeyLocks, protocol::Error, time::lose_patience};

/// The hashes of two keys in one shard.
const A: u64 = 0;
const B: u64 = 1;

#[derive(Default)]
struct Keys {
    locks: KeyLocks,
    in_use: [AtomicBool; 2],
    /// Counted, since a panic while a lock is held would abort loom.
    overlaps: Arc<AtomicUsize>,
}

impl Keys {
    /// What a holder does.
    fn work_on(&self, key: u64) {
        let in_use = &self.in_use[key as usize];
        self.overlaps.fetch_add(in_use.swap(true, Relaxed).into(), Relaxed);
        in_use.swap(false, Relaxed);
    }

    fn wait_and_work(&self, key: u64) {
        let _lock = block_on(self.locks.lock(key)).unwrap();
        self.work_on(key);
    }

    fn work_on_both(&self, first: u64, second: u64) {
        let _locks = block_on(self.locks.lock_all(vec![first, second])).unwrap();
        self.work_on(first);
        self.work_on(second);
    }
}

/// Runs `threads` beside a holder of `A`. Loom fails on a deadlock, and every key must end up free.
fn explore(threads: &'static [fn(&Keys)]) {
    let mut model = Builder::new();
    model.preemption_bound.get_or_insert(3);
    let [count, overlaps] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let (counter, overlap_counter) = (Arc::clone(&count), Arc::clone(&overlaps));
    model.check(move || {
        counter.fetch_add(1, Relaxed);
        let keys = Arc::new(Keys { overlaps: Arc::clone(&overlap_counter), ..Keys::default() });
        let held = keys.locks.try_lock(A).unwrap();
        let start = |run: &'static fn(&Keys)| {
            let keys = Arc::clone(&keys);
            thread::spawn(move || run(&keys))
        };
        let threads: Vec<_> = threads.iter().map(start).collect();
        keys.work_on(A);
        held.release_after(|()| {});
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert!([A, B].iter().all(|&key| keys.locks.try_lock(key).is_some()), "a key stays held");
    });
    println!("{count:?} interleavings");
    assert_eq!(overlaps.load(Relaxed), 0, "two holders of one key");
}

#[test]
fn a_key_is_handed_to_one_waiter_at_a_time() {
    explore(&[|keys| keys.wait_and_work(A), |keys| keys.wait_and_work(A)]);
}

#[test]
fn a_try_never_gets_a_key_that_is_being_handed_over() {
    explore(&[
        |keys| keys.wait_and_work(A),
        |keys| {
            if let Some(_lock) = keys.locks.try_lock(A) {
                keys.work_on(A);
            }
        },
    ]);
}

#[test]
fn keys_of_one_shard_do_not_release_each_other() {
    explore(&[
        |keys| keys.wait_and_work(A),
        |keys| {
            keys.locks.try_lock(B).expect("nobody else wants it").suspend();
            drop(keys.locks.resume(B));
            keys.wait_and_work(A);
        },
    ]);
}

#[test]
fn a_waiter_that_is_dropped_as_it_is_granted_passes_the_key_on() {
    explore(&[|keys| drop(keys.locks.lock(A).now_or_never()), |keys| keys.wait_and_work(A)]);
}

#[test]
fn a_waiter_that_gives_up_as_it_is_granted_passes_the_key_on() {
    explore(&[
        |keys| {
            lose_patience();
            match block_on(keys.locks.lock(A)) {
                Ok(_lock) => keys.work_on(A),
                Err(error) => assert!(matches!(error, Error::Busy)),
            }
        },
        |keys| keys.wait_and_work(A),
    ]);
}

#[test]
fn two_keys_are_locked_in_either_order_without_deadlock() {
    explore(&[|keys| keys.work_on_both(A, B), |keys| keys.work_on_both(B, A)]);
}

#[test]
fn a_pair_may_name_one_key_twice_or_be_dropped_half_way() {
    explore(&[
        |keys| drop(keys.locks.lock_all(vec![A, B]).now_or_never()),
        |keys| keys.work_on_both(B, B),
    ]);
}

#[test]
#[should_panic(expected = "two holders of one key")]
fn the_search_catches_work_without_the_lock() {
    explore(&[|keys| keys.work_on(A)]);
}
