//! The real mutex and channel, with a point before each use at which loom may switch threads.

use std::ops::{Deref, DerefMut};

pub(crate) struct Mutex<T> {
    data: real_parking_lot::Mutex<T>,
    gate: loom::sync::Mutex<()>,
}

pub(crate) struct MutexGuard<'a, T> {
    data: real_parking_lot::MappedMutexGuard<'a, T>,
    gate: loom::sync::MutexGuard<'a, ()>,
}

pub(crate) type MappedMutexGuard<'a, T> = MutexGuard<'a, T>;

impl<T> Mutex<T> {
    pub(crate) fn new(data: T) -> Self {
        Self { data: data.into(), gate: loom::sync::Mutex::new(()) }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        let gate = self.gate.lock().unwrap();
        MutexGuard { data: real_parking_lot::MutexGuard::map(self.data.lock(), |data| data), gate }
    }
}

impl<'a, T> MutexGuard<'a, T> {
    pub(crate) fn map<U>(guard: Self, part: impl FnOnce(&mut T) -> &mut U) -> MutexGuard<'a, U> {
        let data = real_parking_lot::MappedMutexGuard::map(guard.data, part);
        MutexGuard { data, gate: guard.gate }
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.data
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.data
    }
}

pub(crate) mod runtime {
    pub(crate) struct Handle;

    impl Handle {
        pub(crate) fn try_current() -> Result<Self, ()> {
            Ok(Self)
        }
    }
}

pub(crate) mod time {
    use std::{cell::Cell, time::Duration};

    use futures_util::FutureExt;

    loom::thread_local!(static IMPATIENT: Cell<bool> = Cell::new(false));

    /// Makes this thread's time-outs elapse at once. Those of other threads never do.
    pub(crate) fn lose_patience() {
        IMPATIENT.with(|impatient| impatient.set(true));
    }

    pub(crate) async fn timeout<F: Future>(_: Duration, future: F) -> Result<F::Output, ()> {
        if IMPATIENT.with(Cell::get) { future.now_or_never().ok_or(()) } else { Ok(future.await) }
    }
}

pub(crate) mod sync {
    pub(crate) mod oneshot {
        use std::{
            pin::Pin,
            sync::{Arc, atomic::Ordering},
            task::{Context, Poll},
        };

        use loom::sync::atomic::AtomicUsize;
        use real_tokio::sync::oneshot::{self as real, error};

        pub(crate) struct End<E> {
            real: E,
            uses: Arc<AtomicUsize>,
        }

        pub(crate) type Sender<T> = End<real::Sender<T>>;
        pub(crate) type Receiver<T> = End<real::Receiver<T>>;

        pub(crate) fn channel<T>() -> (Sender<T>, Receiver<T>) {
            let ((sender, receiver), uses) = (real::channel(), Arc::new(AtomicUsize::new(0)));
            (End { real: sender, uses: Arc::clone(&uses) }, End { real: receiver, uses })
        }

        impl<E> End<E> {
            fn may_switch(&self) {
                self.uses.fetch_add(1, Ordering::AcqRel);
            }
        }

        impl<T> Sender<T> {
            pub(crate) fn send(self, value: T) -> Result<(), T> {
                self.may_switch();
                self.real.send(value)
            }

            pub(crate) fn is_closed(&self) -> bool {
                self.may_switch();
                self.real.is_closed()
            }
        }

        impl<T> Receiver<T> {
            pub(crate) fn close(&mut self) {
                self.may_switch();
                self.real.close();
            }

            pub(crate) fn try_recv(&mut self) -> Result<T, error::TryRecvError> {
                self.may_switch();
                let received = self.real.try_recv();
                // A send may also come between this and the drop of the receiver.
                self.may_switch();
                received
            }
        }

        impl<T> Future for Receiver<T> {
            type Output = Result<T, error::RecvError>;

            fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
                self.may_switch();
                Pin::new(&mut self.real).poll(cx)
            }
        }
    }
}
