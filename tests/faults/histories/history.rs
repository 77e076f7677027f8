//! Makes one concurrent history, and checks it.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use fastrand::Rng;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use stateright::semantics::{ConsistencyTester, LinearizabilityTester};
use tokio::time::sleep;
use tower_ttl::{Kv, testing::ManualClock};

use super::{
    generate::{Mix, random_call},
    spec::{Spec, Step},
};
use crate::call::{Answer, epoch_millis, time_at};

const TASKS: usize = 4;
const CALLS_PER_TASK: usize = 6;
/// How often the clock moves. Deadlines fall on these moves.
const TICKS: u64 = 3;

#[derive(Clone, Debug)]
pub(super) enum Event {
    Began(Step),
    Ended(Answer),
}

/// Each event has its real time and its task. The clock is the task after the last.
pub(super) type Log = Vec<(SystemTime, usize, Event)>;

pub(super) fn is_linearizable(spec: Spec, log: &Log) -> bool {
    let mut tester = LinearizabilityTester::new(spec);
    for (_, task, event) in log.iter().cloned() {
        match event {
            Event::Began(step) => tester.on_invoke(task, step),
            Event::Ended(answer) => tester.on_return(task, answer),
        }
        .unwrap();
    }
    tester.is_consistent()
}

/// Services on one store, whose default is `Never`.
pub(super) struct Subject {
    pub(super) services: Vec<Kv>,
    /// With none, the store follows real time.
    pub(super) clock: Option<ManualClock>,
    /// The longest pause before a call, in milliseconds of Tokio's time.
    pub(super) pause: u64,
    /// The seeds take these in turn.
    pub(super) mixes: Vec<Mix>,
}

impl Subject {
    /// Gives the history of `seed` if no order of its calls explains their answers.
    pub(super) async fn find_anomaly(&self, seed: u64) -> Option<Log> {
        self.services[0].clear().await.unwrap();
        let (now, tick) = match &self.clock {
            Some(clock) => (epoch_millis(clock.now()), 1000),
            None => (epoch_millis(SystemTime::now()), 6),
        };
        let ticks: Vec<u64> = (1..=TICKS).map(|count| now + count * tick).collect();
        let (mut rng, spec, log) = (Rng::with_seed(seed), Spec::new(now), Arc::default());
        let (mut tasks, mix) = (Vec::new(), self.mixes[seed as usize % self.mixes.len()]);
        for task in 0..TASKS + usize::from(self.clock.is_some()) {
            let (steps, pause): (Vec<_>, _) = if task < TASKS {
                let calls =
                    (0..CALLS_PER_TASK).map(|_| Step::Call(random_call(&mut rng, &ticks, mix)));
                (calls.collect(), self.pause)
            } else {
                (ticks.iter().copied().map(Step::Clock).collect(), 4 * self.pause)
            };
            let player = Player {
                task,
                kv: self.services[task % self.services.len()].clone(),
                clock: self.clock.clone(),
                horizon: spec.horizon,
                log: Arc::clone(&log),
            };
            tasks.push(tokio::spawn(player.play(steps, rng.fork(), pause)));
        }
        try_join_all(tasks).await.unwrap();
        let mut log: Log = log.lock().clone();
        // No deadline passes in a history of atomics.
        if self.clock.is_some() || mix == Mix::Atomics {
            return (!is_linearizable(spec, &log)).then_some(log);
        }
        // Within the millisecond of a deadline, each key on Redis ends at a moment of its own.
        add_real_ticks(&mut log, &ticks);
        let mut by_key = ["a", "b"].into_iter().map(|key| only_key(&log, key));
        by_key.find(|log| !is_linearizable(Spec::new(now), log))
    }
}

/// The steps of the clock, and the calls on `wanted`.
fn only_key(log: &Log, wanted: &str) -> Log {
    let mut kept = [true; TASKS + 1];
    let keep = |(_, task, event): &&(SystemTime, usize, Event)| {
        if let Event::Began(Step::Call(call)) = event {
            kept[*task] = call.keys().is_some_and(|(key, _)| key == wanted);
        }
        kept[*task]
    };
    log.iter().filter(keep).cloned().collect()
}

/// Real time passes each deadline as a step that takes from just before it to just after.
fn add_real_ticks(log: &mut Log, ticks: &[u64]) {
    for &tick in ticks {
        log.push((time_at(tick - 1), TASKS, Event::Began(Step::Clock(tick))));
        log.push((time_at(tick + 1), TASKS, Event::Ended(Answer::Done)));
    }
    log.sort_by_key(|&(time, ..)| time);
}

struct Player {
    task: usize,
    kv: Kv,
    clock: Option<ManualClock>,
    horizon: u64,
    log: Arc<Mutex<Log>>,
}

impl Player {
    async fn play(self, steps: Vec<Step>, mut rng: Rng, pause: u64) {
        for step in steps {
            if pause > 0 {
                sleep(Duration::from_millis(rng.u64(..=pause))).await;
            }
            self.note(Event::Began(step.clone()));
            let answer = match step {
                Step::Call(call) => call.make(&self.kv).await.unwrap(),
                Step::Clock(now) => {
                    self.clock.iter().for_each(|clock| clock.set(time_at(now)));
                    Answer::Done
                }
            };
            self.note(Event::Ended(match answer {
                Answer::Expires(at, _) => Answer::Expires(at.map(|at| at.min(self.horizon)), None),
                answer => answer,
            }));
        }
    }

    fn note(&self, event: Event) {
        let mut log = self.log.lock();
        log.push((SystemTime::now(), self.task, event));
    }
}
