//! Gives each contender a process of its own, so that none pays for what another has freed.
//!
//! The processes live side by side and take turns. Each is sent one task at a time, as a line of JSON.

use std::{
    env,
    io::{BufRead, BufReader, Write, stdin},
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::runtime::{Builder, Runtime};

use super::runner::Runner;
use crate::harness::{self, Dataset, Script, Spread};

/// Holds the contender's name in its process.
const CONTENDER: &str = "BENCH_CONTENDER";

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Task {
    pub keys: usize,
    pub threads: usize,
    /// Operations over all threads. First inserts are made of whole fills.
    pub ops: usize,
    pub work: Work,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Work {
    /// Gives what [`Runner::footprint`] does. The others give nanoseconds per operation.
    Footprint,
    Insert,
    /// Works on a full cache, with this percentage of writes.
    Steady(Spread, u8),
}

pub struct Process(Child, BufReader<ChildStdout>);

impl Process {
    pub fn start(contender: &str, common: &harness::Options) -> Self {
        let mut child = Command::new(env::current_exe().expect("this program"))
            .args(["memory", "--key-len", &common.key_len.to_string()])
            .args(["--value-size", &common.value_size.to_string()])
            .env(CONTENDER, contender)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("no process");
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        Self(child, answers)
    }

    pub fn run(&mut self, task: Task) -> Vec<f64> {
        let tasks = self.0.stdin.as_mut().expect("it is piped");
        writeln!(tasks, "{}", serde_json::json!(task)).expect("the contender has ended");
        let mut line = String::new();
        self.1.read_line(&mut line).expect("no answer");
        serde_json::from_str(&line).expect("the contender failed")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The contender that this process was started for, if any.
pub fn contender() -> Option<String> {
    env::var(CONTENDER).ok()
}

/// Does the tasks that come on standard input. They all have the same number of keys.
pub fn serve(runner: Box<dyn Runner>, common: &harness::Options) {
    // The timed threads are their own, so the one worker is left to the sweeper.
    let runtime =
        Builder::new_multi_thread().worker_threads(1).enable_time().build().expect("no runtime");
    let (mut worker, mut data) = (Worker { runner, runtime, is_full: false }, None);
    for line in stdin().lines() {
        let task: Task = serde_json::from_str(&line.expect("no task")).expect("not a task");
        let data = data.get_or_insert_with(|| Dataset::new(task.keys, common));
        println!("{}", serde_json::json!(worker.run(task, data)));
    }
}

struct Worker {
    runner: Box<dyn Runner>,
    runtime: Runtime,
    is_full: bool,
}

impl Worker {
    fn run(&mut self, Task { keys, threads, ops, work }: Task, data: &Dataset) -> Vec<f64> {
        let (time, steps): (Duration, usize) = match work {
            Work::Footprint => {
                return self.runner.footprint(&data.fill(1)[0], &data.read_all(1)[0]).into();
            }
            Work::Insert => {
                let (fill, fills) = (data.fill(threads), ops.div_ceil(keys));
                ((0..fills).map(|_| self.refill(&fill)).sum(), fills * keys)
            }
            Work::Steady(spread, writes) => {
                if !self.is_full {
                    self.refill(&data.fill(threads));
                }
                let scripts = data.picks(spread, threads, ops, writes);
                (self.runner.time(&self.runtime, &scripts), scripts.iter().map(Script::len).sum())
            }
        };
        vec![time.as_nanos() as f64 / steps as f64]
    }

    fn refill(&mut self, fill: &[Script]) -> Duration {
        self.runner.reset(&self.runtime);
        self.is_full = true;
        self.runner.time(&self.runtime, fill)
    }
}
