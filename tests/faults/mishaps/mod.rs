//! Strikes every operation at each of its steps in turn, and then looks for lasting damage.

mod scene;

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicIsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::join};
use parking_lot::Mutex;
use tokio::time::advance;
use tower_ttl::{
    protocol::Op,
    store::Memory,
    testing::{Fault, Faulty},
};

use self::scene::{Scene, Stage, let_sweeper_work, scenes};
use crate::unruly::{Panic, one_turn, panicking, pausing, runtime};

/// Whether the operation got as far as the step, and the damage if there is any.
type Outcome = (bool, Result<(), &'static str>);

fn at_every_step(strike: impl Fn(&Scene, isize) -> Outcome) {
    let (mut struck, mut damages) = (0, Vec::new());
    for scene in scenes() {
        for step in 0.. {
            let (reached, damage) = strike(&scene, step);
            damages.extend(damage.err().map(|what| format!("{what}: step {step} of {scene:?}")));
            if !reached {
                break;
            }
            struck += 1;
        }
    }
    println!("{struck} mishaps");
    assert!(struck > scenes().len(), "the mishap rarely strikes");
    assert!(damages.is_empty(), "{} of {struck}:\n{}", damages.len(), damages.join("\n"));
}

/// Chooses one call to the store, counted over all targets from when it is armed.
#[derive(Clone)]
struct Countdown(Arc<AtomicIsize>);

impl Countdown {
    fn new() -> Self {
        Self(Arc::new(AtomicIsize::new(-1)))
    }

    fn chooser(&self) -> Chooser {
        let left = Arc::clone(&self.0);
        Box::new(move |_| left.fetch_sub(1, Relaxed) == 0)
    }

    fn arm(&self, step: isize) {
        self.0.store(step, Relaxed);
    }

    /// Says whether it has struck.
    fn disarm(&self) -> bool {
        self.0.swap(-1, Relaxed) < 0
    }
}

type Chooser = Box<dyn FnMut(&Op) -> bool + Send>;

/// Says whether the call was still unfinished after `turns` of the scheduler, and drops it.
async fn cut_off(stage: &Stage, turns: isize) -> bool {
    let mut call = Box::pin(stage.act());
    for _ in 0..=turns {
        if (&mut call).now_or_never().is_some() {
            return false;
        }
        tokio::task::yield_now().await;
    }
    true
}

#[test]
fn a_future_may_be_dropped_at_any_await() {
    at_every_step(|scene, step| {
        let runtime = runtime();
        let stage = Stage::new(scene, &runtime, |memory| pausing(memory, tokio::task::yield_now));
        runtime.block_on(async { (cut_off(&stage, step).await, stage.find_damage().await) })
    });
}

#[test]
fn a_runtime_may_shut_down_at_any_await_and_another_take_over() {
    at_every_step(|scene, step| {
        let first = runtime();
        let stage = Stage::new(scene, &first, |memory| pausing(memory, tokio::task::yield_now));
        let reached = first.block_on(cut_off(&stage, step));
        drop(first);
        runtime().block_on(async {
            stage.touch().await;
            (reached, stage.find_damage().await)
        })
    });
}

/// The fault lasts for an hour, and until every deadline has passed.
fn with_each_call_faulty(inject: fn(&Faulty<Memory>, Chooser) -> Fault) {
    at_every_step(|scene, step| {
        let (runtime, countdown, faults) = (runtime(), Countdown::new(), Mutex::new(Vec::new()));
        let stage = Stage::new(scene, &runtime, |memory| {
            let store = Faulty::new(memory);
            faults.lock().push(inject(&store, countdown.chooser()));
            store
        });
        countdown.arm(step);
        let end_fault = async {
            let_sweeper_work().await;
            let reached = countdown.disarm();
            stage.pass_every_deadline();
            advance(Duration::from_secs(3600)).await;
            one_turn().await;
            faults.lock().clear();
            reached
        };
        let ((), reached) = runtime.block_on(join(stage.act(), end_fault));
        (reached, runtime.block_on(stage.find_damage()))
    });
}

#[test]
fn any_call_may_fail_before_it_takes_effect() {
    with_each_call_faulty(|store, call| store.fail(call));
}

#[test]
fn any_call_may_fail_after_it_takes_effect() {
    with_each_call_faulty(|store, call| store.lose_reply(call));
}

#[test]
fn any_call_may_take_effect_very_late() {
    with_each_call_faulty(|store, call| store.hold(call));
}

#[test]
fn any_call_may_be_answered_very_late() {
    with_each_call_faulty(|store, call| store.hold_reply(call));
}

fn with_each_call_panicking(place: Panic) {
    at_every_step(|scene, step| {
        let (runtime, countdown) = (runtime(), Countdown::new());
        let stage =
            Stage::new(scene, &runtime, |memory| panicking(memory, place, countdown.chooser()));
        countdown.arm(step);
        runtime.block_on(async {
            let _ = AssertUnwindSafe(stage.act()).catch_unwind().await;
            let_sweeper_work().await;
            (countdown.disarm(), stage.find_damage().await)
        })
    });
}

#[test]
fn a_store_may_panic_in_any_call() {
    with_each_call_panicking(Panic::Call);
}

#[test]
fn a_store_may_panic_in_any_first_poll() {
    with_each_call_panicking(Panic::FirstPoll);
}

#[test]
fn a_store_may_panic_in_any_later_poll() {
    with_each_call_panicking(Panic::LaterPoll);
}
