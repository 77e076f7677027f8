//! Which events leave the logs, and when.

use std::{sync::Weak, time::Duration};

use futures_util::future::join_all;
use tokio::time::sleep;

use crate::{
    protocol::Error,
    store::redis::commands::{Commands, Trim, Trimmed, script},
};

const PERIOD: Duration = Duration::from_secs(1);

/// Trims the logs of all buckets, which share the capacity in bytes.
pub(super) async fn keep_trimming(commands: Weak<Commands>) {
    // By how many bytes the logs were over their capacity after the last round.
    let mut last_excess = 0;
    while let Some(commands) = commands.upgrade() {
        let logs = trim_all(&commands, Trim::Routine { buckets: commands.layout.buckets() }).await;
        last_excess = match (logs.excess(), last_excess) {
            (0, _) => 0,
            // The server knows of no subscriber outside a group, so those get one round to catch up.
            (_, 0) => u64::MAX,
            _ => bound_bytes(&commands, logs, last_excess).await,
        };
        drop(commands);
        sleep(PERIOD).await;
    }
}

/// Gives the excess that is left.
async fn bound_bytes(commands: &Commands, mut logs: Logs, last_excess: u64) -> u64 {
    logs = trim_all(commands, Trim::Unneeded(logs.fair_share())).await;
    if logs.excess() > 0 {
        logs = trim_all(commands, Trim::AllUnneeded).await;
    }
    // Many large values can expire at once. Groups that are working them off lose nothing.
    if logs.excess() >= last_excess {
        logs = trim_all(commands, Trim::Oldest(logs.fair_share())).await;
    }
    logs.excess()
}

/// A bucket that fails is left out, so that one server cannot stop the trimming of the others.
async fn trim_all(commands: &Commands, which: Trim) -> Logs {
    let trims = (0..commands.layout.buckets()).map(|bucket| trim(commands, bucket, which));
    let trimmed = Vec::from_iter(join_all(trims).await.into_iter().flatten());
    let mut sizes = Vec::from_iter(trimmed.iter().map(|log| log.bytes));
    sizes.sort_unstable();
    Logs { sizes, capacity: trimmed.iter().map(|log| log.capacity_bytes).max().unwrap_or(u64::MAX) }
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

/// The bytes in each log, in rising order, and how many they may hold together.
struct Logs {
    sizes: Vec<u64>,
    capacity: u64,
}

impl Logs {
    fn excess(&self) -> u64 {
        self.sizes.iter().sum::<u64>().saturating_sub(self.capacity)
    }

    /// The size to cut the largest logs to, so that all fit. Keys with one `{tag}` fill only one log.
    fn fair_share(&self) -> u64 {
        let mut left = self.capacity;
        for (smaller, &size) in self.sizes.iter().enumerate() {
            let share = left / (self.sizes.len() - smaller) as u64;
            if size > share {
                return share;
            }
            left -= size;
        }
        self.capacity
    }
}
