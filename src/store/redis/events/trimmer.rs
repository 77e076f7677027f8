//! Which events leave the logs, and when.

use std::{sync::Weak, time::Duration};

use futures_util::future::join_all;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{groups::add_up, log::Position};
use crate::{
    protocol::Error,
    store::redis::commands::{Commands, Trim, Trimmed, script},
    telemetry::BacklogGauges,
};

const PERIOD: Duration = Duration::from_secs(1);

/// Trims the logs of all buckets, which share the capacity in bytes, and notes the groups' backlogs.
///
/// A round trims each log that is changing. Of the other logs that hold events, one gets its turn in
/// each `idle_period`.
pub(super) async fn keep_trimming(
    commands: Weak<Commands>,
    heads: watch::Receiver<Vec<Position>>,
    idle_period: Duration,
) {
    let mut logs = Logs(heads.borrow().iter().map(|_| Log::unknown()).collect());
    let (mut gauges, mut last_idle_turn) = (BacklogGauges::default(), Instant::now());
    // By how many bytes the logs were over their capacity after the last round.
    let mut last_excess = 0;
    while let Some(commands) = commands.upgrade() {
        for (log, &head) in logs.0.iter_mut().zip(&*heads.borrow()) {
            log.is_changing |= std::mem::replace(&mut log.head, head) != head;
        }
        if last_idle_turn.elapsed() >= idle_period {
            last_idle_turn = Instant::now();
            logs.give_an_idle_log_its_turn();
        }
        let routine = Trim::Routine { buckets: logs.0.len() };
        logs.trim(&commands, routine, |log| log.is_changing).await;
        last_excess = match (logs.excess(), last_excess) {
            (0, _) => 0,
            // The server knows of no subscriber outside a group, so those get one round to catch up.
            (_, 0) => u64::MAX,
            _ => logs.bound_bytes(&commands, last_excess).await,
        };
        gauges.set(add_up(logs.known().flat_map(|log| log.backlogs.clone())).collect());
        drop(commands);
        sleep(PERIOD).await;
    }
}

/// What is known of one bucket's log.
struct Log {
    head: Position,
    /// `None` after a failure, so that one server cannot stop the trimming of the others.
    last_trim: Option<Trimmed>,
    trimmed_at: Instant,
    /// Whether the log has grown since the last trim, or that trim found it changed.
    is_changing: bool,
}

impl Log {
    fn unknown() -> Self {
        let head = Position::default();
        Self { head, last_trim: None, trimmed_at: Instant::now(), is_changing: true }
    }

    fn has_events(&self) -> bool {
        self.last_trim.as_ref().is_some_and(|trimmed| trimmed.events > 0)
    }
}

struct Logs(Vec<Log>);

impl Logs {
    fn give_an_idle_log_its_turn(&mut self) {
        let idle = self.0.iter_mut().filter(|log| !log.is_changing && log.has_events());
        if let Some(log) = idle.min_by_key(|log| log.trimmed_at) {
            log.is_changing = true;
        }
    }

    async fn trim(&mut self, commands: &Commands, which: Trim, is_chosen: fn(&Log) -> bool) {
        let chosen = self.0.iter_mut().enumerate().filter(|(_, log)| is_chosen(log));
        join_all(chosen.map(async |(bucket, log)| {
            let trimmed = trim(commands, bucket, which).await.ok();
            let is_empty = trimmed.as_ref().is_some_and(|trimmed| trimmed.events == 0);
            log.is_changing = trimmed.is_none() || trimmed != log.last_trim && !is_empty;
            (log.last_trim, log.trimmed_at) = (trimmed, Instant::now());
        }))
        .await;
    }

    /// Gives the excess that is left.
    async fn bound_bytes(&mut self, commands: &Commands, last_excess: u64) -> u64 {
        self.trim(commands, Trim::Unneeded(self.fair_share()), Log::has_events).await;
        if self.excess() > 0 {
            self.trim(commands, Trim::AllUnneeded, Log::has_events).await;
        }
        // Many large values can expire at once. Groups that are working them off lose nothing.
        if self.excess() >= last_excess {
            self.trim(commands, Trim::Oldest(self.fair_share()), Log::has_events).await;
        }
        self.excess()
    }

    fn known(&self) -> impl Iterator<Item = &Trimmed> {
        self.0.iter().filter_map(|log| log.last_trim.as_ref())
    }

    /// How many bytes the logs may hold together. The latest trim has seen the latest settings.
    fn capacity(&self) -> u64 {
        let latest = self.0.iter().filter(|log| log.has_events()).max_by_key(|log| log.trimmed_at);
        latest.and_then(|log| log.last_trim.as_ref()).map_or(u64::MAX, |it| it.capacity_bytes)
    }

    fn excess(&self) -> u64 {
        self.known().map(|log| log.bytes).sum::<u64>().saturating_sub(self.capacity())
    }

    /// The size to cut the largest logs to, so that all fit. Keys with one `{tag}` fill only one log.
    fn fair_share(&self) -> u64 {
        let mut sizes = Vec::from_iter(self.known().map(|log| log.bytes));
        sizes.sort_unstable();
        let mut left = self.capacity();
        for (smaller, &size) in sizes.iter().enumerate() {
            let share = left / (sizes.len() - smaller) as u64;
            if size > share {
                return share;
            }
            left -= size;
        }
        self.capacity()
    }
}

async fn trim(commands: &Commands, bucket: usize, which: Trim) -> Result<Trimmed, Error> {
    loop {
        let call = commands.invocation(&script::TRIM, bucket, &[], 0).arg(which);
        let trimmed: Trimmed = commands.run(call).await?;
        if !(trimmed.has_more && trimmed.made_progress) {
            return Ok(trimmed);
        }
    }
}
