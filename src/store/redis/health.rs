//! Whether the servers serve, and how much memory they use.

use futures_util::future::try_join_all;
use redis::InfoDict;

use super::{
    commands::Commands,
    transport::{Effect::Repeatable, Failure, parse},
};
use crate::protocol::{Error, Stats};

/// Reads a key on each primary. A replica, and a Cluster that is down, would answer a `PING`.
pub(super) async fn ping(commands: &Commands) -> Result<(), Error> {
    let reads = commands.one_bucket_per_primary().into_iter().map(|bucket| {
        let read = ("GET", commands.layout.own_key(bucket, "layout", b""));
        commands.router.query::<()>(bucket, read, Repeatable)
    });
    try_join_all(reads).await.map(drop)
}

/// The memory of all primaries together. Counting the entries under the prefix would take a scan.
pub(super) async fn stats(commands: &Commands) -> Result<Stats, Error> {
    let reads = commands.one_bucket_per_primary().into_iter().map(async |bucket| {
        match commands.router.send(bucket, &("INFO", "memory"), Repeatable).await {
            Err(refusal @ Failure::Refused(_)) if !refusal.is_transient() => Ok(InfoDict::new("")),
            answer => parse::<InfoDict>(answer, Repeatable),
        }
    });
    let servers = try_join_all(reads).await?;
    let used = |server: &InfoDict| server.get::<u64>("used_memory");
    let free = |server: &InfoDict| {
        let limit = server.get::<u64>("maxmemory").filter(|&limit| limit > 0)?;
        Some(limit.saturating_sub(used(server)?))
    };
    let total = |figure: &dyn Fn(&InfoDict) -> Option<u64>| {
        servers.iter().try_fold(0, |total: u64, server| total.checked_add(figure(server)?))
    };
    Ok(Stats { bytes: total(&used), free_bytes: total(&free), ..Stats::default() })
}
